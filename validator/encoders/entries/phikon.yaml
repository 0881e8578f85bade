# Phikon, Owkin. A config.json beside the weights decides the LayerNorm epsilon.
name: phikon
architecture:
  timm: vit_base_patch16_224
  norm_eps: 0.000001
weights:
  - hub: owkin/phikon
    file: model.safetensors
    revision: 057cc0295895c2df3dd7681a89680da6015cbefe
    sha256: d01642bfeb683c6b039622eca273e0a8e4208065a4595b63edba178c1c4cfa68
  - hub: owkin/phikon
    file: pytorch_model.bin
keys:
  layout: transformers
input:
  resize: 224
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 768
precision: fp32
licence:
  name: Owkin non-commercial licence
  restriction: The licence allows research by non-profit bodies only, and forbids commercial use, also of the results.
