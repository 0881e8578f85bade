# CLAM's baseline: torchvision's ImageNet ResNet-50, cut after its third stage.
name: resnet50-imagenet
architecture:
  timm: resnet50
  last_stage: 3
weights:
  - hub: timm/resnet50.tv_in1k
    file: model.safetensors
  - hub: timm/resnet50.tv_in1k
    file: pytorch_model.bin
keys:
  drop: [layer4., fc.]
input:
  resize: 224
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: spatial-mean
width: 1024
precision: fp32
licence:
  name: BSD-3-Clause
