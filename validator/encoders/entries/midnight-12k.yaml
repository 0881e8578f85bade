# Midnight-12k, kaiko.ai. Some tools keep the class token alone; the authors join it to the patch mean.
name: midnight-12k
architecture:
  timm: vit_giant_patch14_dinov2
  img_size: 224
  norm_eps: 0.000001
weights:
  - hub: kaiko-ai/midnight
    file: model.safetensors
    revision: adc6b15679c981cce6f9b018bbad09d16eeeda9f
    sha256: 52c14f20386ca17c2af8a7bf32c31c352668a8fbf6aefc88d86be6eaa0c72ca1
keys:
  layout: transformers
input:
  resize: 224
  interpolation: bilinear
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
pooling: cls+mean
width: 3072
precision: fp32
licence:
  name: MIT
