# YOLOv5's body under the anchor-free head: yolov5nu to yolov5xu. docs/models.md explains the schema.
nc: 80
scales: {n: [0.33, 0.25], s: [0.33, 0.5], m: [0.67, 0.75], l: [1, 1], x: [1.33, 1.25]}

backbone:
  - [-1, 1, Conv, [64, 6, 2, 2]]
  # Four stages, each at half the resolution of the one before. They end at layers 2, 4, 6 and 8.
  - [0, 1, Conv, [128, 3, 2]]
  - [1, 3, C3, [128]]
  - [2, 1, Conv, [256, 3, 2]]
  - [3, 6, C3, [256]]
  - [4, 1, Conv, [512, 3, 2]]
  - [5, 9, C3, [512]]
  - [6, 1, Conv, [1024, 3, 2]]
  - [7, 3, C3, [1024]]
  - [8, 1, SPPF, [1024]]

head:
  # Layers 10 to 17 carry context to the finer maps.
  - [9, 1, Conv, [512]]
  - [10, 1, Upsample, [null, 2]]
  - [[11, 6], 1, Concat, []]
  - [12, 3, C3, [512, false]]
  - [13, 1, Conv, [256]]
  - [14, 1, Upsample, [null, 2]]
  - [[15, 4], 1, Concat, []]
  - [16, 3, C3, [256, false]]
  # Layers 18 to 23 carry detail back to the coarser ones.
  - [17, 1, Conv, [256, 3, 2]]
  - [[18, 14], 1, Concat, []]
  - [19, 3, C3, [512, false]]
  - [20, 1, Conv, [512, 3, 2]]
  - [[21, 10], 1, Concat, []]
  - [22, 3, C3, [1024, false]]
  - [[17, 20, 23], 1, Detect, [nc]]
