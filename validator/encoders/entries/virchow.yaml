# Virchow, Paige. Some tools keep the class token alone; the authors join it to the patch mean.
name: virchow
architecture:
  timm: vit_huge_patch14_224
  mlp_ratio: 5.3375
  layer_scale: true
  swiglu: true
weights:
  - hub: paige-ai/Virchow
    file: model.safetensors
    revision: 19eebc84ae33e79f1b2d866e6ff90ae50e522f9a
    sha256: 3416891b37a2349a2d9ce7ecf00b64a6277011b41351436c1ceb0abb80805408
  - hub: paige-ai/Virchow
    file: pytorch_model.bin
gated: true
input:
  resize: 224
  interpolation: bicubic
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls+mean
width: 2560
precision: fp16
licence:
  name: Apache-2.0
