# The YOLO11 detector: yolo11n to yolo11x. docs/models.md explains the schema.
nc: 80
scales: {n: [0.5, 0.25], s: [0.5, 0.5], m: [0.5, 1, 512], l: [1, 1, 512], x: [1, 1.5, 512]}

backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  # Four stages, each at half the resolution of the one before. They end at layers 2, 4, 6 and 8.
  - [0, 1, Conv, [128, 3, 2]]
  - [1, 2, C3k2, [256, false, 0.25]]
  - [2, 1, Conv, [256, 3, 2]]
  - [3, 2, C3k2, [512, false, 0.25]]
  - [4, 1, Conv, [512, 3, 2]]
  - [5, 2, C3k2, [512, true]]
  - [6, 1, Conv, [1024, 3, 2]]
  - [7, 2, C3k2, [1024, true]]
  # Pooling and attention let each cell of the coarsest map see the whole image.
  - [8, 1, SPPF, [1024]]
  - [9, 2, C2PSA, [1024]]

head:
  # Layers 11 to 16 carry context to the finer maps.
  - [10, 1, Upsample, [null, 2]]
  - [[11, 6], 1, Concat, []]
  - [12, 2, C3k2, [512]]
  - [13, 1, Upsample, [null, 2]]
  - [[14, 4], 1, Concat, []]
  - [15, 2, C3k2, [256]]
  # Layers 17 to 22 carry detail back to the coarser ones.
  - [16, 1, Conv, [256, 3, 2]]
  - [[17, 13], 1, Concat, []]
  - [18, 2, C3k2, [512]]
  - [19, 1, Conv, [512, 3, 2]]
  - [[20, 10], 1, Concat, []]
  - [21, 2, C3k2, [1024, true]]
  - [[16, 19, 22], 1, Detect, [nc]]
