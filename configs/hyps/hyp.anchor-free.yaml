# The defaults for the anchor-free models: YOLOv5u, and YOLOv8 and later. Keys that another file omits come from here.
# docs/training.md explains each key, and which of them --optimizer auto replaces.
lr0: 0.01
lrf: 0.01
momentum: 0.937
weight_decay: 0.0005
nbs: 64
warmup_epochs: 3
warmup_momentum: 0.8
warmup_bias_lr: 0.1

box: 7.5
dfl: 1.5
cls: 0.5
# Oriented boxes have the first of these gains, and keypoints the others.
angle: 1
pose: 12
kobj: 1
rle: 1

mosaic: 1
close_mosaic: 10
scale: 0.5
translate: 0.1
fliplr: 0.5
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
