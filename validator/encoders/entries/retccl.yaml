# RetCCL, Wang and others. The authors' own file is not on the hub, so downloads come from a mirror.
name: retccl
architecture:
  timm: resnet50
weights:
  - hub: jamesdolezal/RetCCL
    file: retccl.pth
    revision: 076c6d18dd11f9ca951c6e294c31a021b42df494
    sha256: 931956f31d3f1a3f6047f3172b9e59ee3460d29f7c0c2bb219cbc8e9207795ff
  - file: best_ckpt.pth
input:
  resize: 256
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: spatial-mean
width: 2048
precision: fp32
licence:
  name: GPL-3.0
  restriction: The authors offer these weights for non-commercial academic use only.
