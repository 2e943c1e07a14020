# For the l and x models. It equals hyp.scratch-med, since its extra copy-paste needs masks.
# docs/training.md explains each key.
lrf: 0.1
obj: 0.7
cls: 0.3
mixup: 0.1
scale: 0.9
