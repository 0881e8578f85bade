# Hibou-L, HistAI, from the file on the hub. The repository's own code is neither fetched nor run.
name: hibou-l
architecture:
  timm: vit_large_patch14_reg4_dinov2
  img_size: 224
  mlp_ratio: 5.34375
  swiglu: true
  norm_eps: 0.000001
weights:
  - hub: histai/hibou-L
    file: model.safetensors
    revision: 31a3b9fee16554c8552cb643d311733bce8faf7c
    sha256: a63d1699448143ceccf2b7e1c4bf35b995c51f86ef8a6efb471af2eee210b79c
gated: true
keys:
  layout: transformers
input:
  resize: 224
  interpolation: bicubic
  mean: [0.7068, 0.5755, 0.722]
  std: [0.195, 0.2316, 0.1816]
pooling: cls
width: 1024
precision: fp32
licence:
  name: Apache-2.0
