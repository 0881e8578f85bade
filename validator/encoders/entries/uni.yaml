# UNI, Mahmood Lab.
name: uni
architecture:
  timm: vit_large_patch16_224
  layer_scale: true
weights:
  - hub: MahmoodLab/UNI
    file: pytorch_model.bin
    revision: b55a5ec6cade1a39edfe6534189a9b8ca7a022f0
    sha256: 56ef09b44a25dc5c7eedc55551b3d47bcd17659a7a33837cf9abc9ec4e2ffb40
gated: true
input:
  resize: 224
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 1024
precision: fp16
licence:
  name: CC BY-NC-ND 4.0
  restriction: >-
    The licence forbids commercial use, also of models trained on the features, and the publisher allows academic
    research only.
