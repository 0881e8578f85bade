# Phikon-v2, Owkin. A config.json beside the weights decides the LayerNorm epsilon.
name: phikon-v2
architecture:
  timm: vit_large_patch16_224
  layer_scale: true
  norm_eps: 0.000001
weights:
  - hub: owkin/phikon-v2
    file: model.safetensors
    revision: 2ae989a9c40cffaa27f0a6cb29cc94d1d6f9a5fd
    sha256: 261ae680fa699b3b951597fd57aa19c02ef735805acb104b93af69b36d928569
keys:
  layout: transformers
input:
  resize: 224
  interpolation: bicubic
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 1024
precision: fp32
licence:
  name: Owkin non-commercial licence
  restriction: The licence allows research by non-profit bodies only, and forbids commercial use, also of the results.
