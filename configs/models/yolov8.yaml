# The YOLOv8 detector: yolov8n to yolov8x. docs/models.md explains the schema.
nc: 80
scales: {n: [0.33, 0.25], s: [0.33, 0.5], m: [0.67, 0.75, 768], l: [1, 1, 512], x: [1, 1.25, 512]}

backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  # Four stages, each at half the resolution of the one before. They end at layers 2, 4, 6 and 8.
  - [0, 1, Conv, [128, 3, 2]]
  - [1, 3, C2f, [128, true]]
  - [2, 1, Conv, [256, 3, 2]]
  - [3, 6, C2f, [256, true]]
  - [4, 1, Conv, [512, 3, 2]]
  - [5, 6, C2f, [512, true]]
  - [6, 1, Conv, [1024, 3, 2]]
  - [7, 3, C2f, [1024, true]]
  - [8, 1, SPPF, [1024]]

head:
  # Layers 10 to 15 carry context to the finer maps.
  - [9, 1, Upsample, [null, 2]]
  - [[10, 6], 1, Concat, []]
  - [11, 3, C2f, [512]]
  - [12, 1, Upsample, [null, 2]]
  - [[13, 4], 1, Concat, []]
  - [14, 3, C2f, [256]]
  # Layers 16 to 21 carry detail back to the coarser ones.
  - [15, 1, Conv, [256, 3, 2]]
  - [[16, 12], 1, Concat, []]
  - [17, 3, C2f, [512]]
  - [18, 1, Conv, [512, 3, 2]]
  - [[19, 9], 1, Concat, []]
  - [20, 3, C2f, [1024]]
  - [[15, 18, 21], 1, Detect, [nc]]
