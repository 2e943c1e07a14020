# YOLOv5 with a fourth output at stride 64, for large images: yolov5n6 to yolov5x6. docs/models.md explains the schema.
nc: 80
scales: {n: [0.33, 0.25], s: [0.33, 0.5], m: [0.67, 0.75], l: [1, 1], x: [1.33, 1.25]}
anchors: [[19, 27, 44, 40, 38, 94], [96, 68, 86, 152, 180, 137],
          [140, 301, 303, 264, 238, 542], [436, 615, 739, 380, 925, 792]]

backbone:
  - [-1, 1, Conv, [64, 6, 2, 2]]
  # Five stages, each at half the resolution of the one before. They end at layers 2, 4, 6, 8 and 10.
  - [0, 1, Conv, [128, 3, 2]]
  - [1, 3, C3, [128]]
  - [2, 1, Conv, [256, 3, 2]]
  - [3, 6, C3, [256]]
  - [4, 1, Conv, [512, 3, 2]]
  - [5, 9, C3, [512]]
  - [6, 1, Conv, [768, 3, 2]]
  - [7, 3, C3, [768]]
  - [8, 1, Conv, [1024, 3, 2]]
  - [9, 3, C3, [1024]]
  - [10, 1, SPPF, [1024]]

head:
  # Layers 12 to 23 carry context to the finer maps.
  - [11, 1, Conv, [768]]
  - [12, 1, Upsample, [null, 2]]
  - [[13, 8], 1, Concat, []]
  - [14, 3, C3, [768, false]]
  - [15, 1, Conv, [512]]
  - [16, 1, Upsample, [null, 2]]
  - [[17, 6], 1, Concat, []]
  - [18, 3, C3, [512, false]]
  - [19, 1, Conv, [256]]
  - [20, 1, Upsample, [null, 2]]
  - [[21, 4], 1, Concat, []]
  - [22, 3, C3, [256, false]]
  # Layers 24 to 32 carry detail back to the coarser ones.
  - [23, 1, Conv, [256, 3, 2]]
  - [[24, 20], 1, Concat, []]
  - [25, 3, C3, [512, false]]
  - [26, 1, Conv, [512, 3, 2]]
  - [[27, 16], 1, Concat, []]
  - [28, 3, C3, [768, false]]
  - [29, 1, Conv, [768, 3, 2]]
  - [[30, 12], 1, Concat, []]
  - [31, 3, C3, [1024, false]]
  - [[23, 26, 29, 32], 1, Detect, [nc, anchors]]
