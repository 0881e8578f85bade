# Hibou-B, HistAI, from the file on the hub. The repository's own code is neither fetched nor run.
name: hibou-b
architecture:
  timm: vit_base_patch14_reg4_dinov2
  img_size: 224
  mlp_ratio: 5.33334
  swiglu: true
  norm_eps: 0.000001
weights:
  - hub: histai/hibou-b
    file: model.safetensors
    revision: 7fdc8cce365ebfd9e7e60ee6ee9a8d4d59388f3c
    sha256: 2121db3cac83bc9abf13a458a37b0740e2ce725609ff8d4b8e6b6c56c30c3ab6
gated: true
keys:
  layout: transformers
input:
  resize: 224
  interpolation: bicubic
  mean: [0.7068, 0.5755, 0.722]
  std: [0.195, 0.2316, 0.1816]
pooling: cls
width: 768
precision: fp32
licence:
  name: Apache-2.0
