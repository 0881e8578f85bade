# Virchow2, Paige. The four registers take no part in the patch mean.
name: virchow2
architecture:
  timm: vit_huge_patch14_224
  mlp_ratio: 5.3375
  reg_tokens: 4
  layer_scale: true
  swiglu: true
weights:
  - hub: paige-ai/Virchow2
    file: model.safetensors
    revision: 3158645804b69e3f3bc4439d4116edddf0840a72
    sha256: 8d6cea947eb2418c3b0dff48cfb9b238e47744ab0dfca21b2b0637b140769b4b
  - hub: paige-ai/Virchow2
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
  name: CC BY-NC-ND 4.0
  restriction: The licence forbids commercial use.
