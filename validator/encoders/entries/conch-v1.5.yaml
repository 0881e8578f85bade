# CONCH v1.5, Mahmood Lab. It is published twice; whether the two files hold the same tensors is not known.
name: conch-v1.5
architecture:
  timm: vit_large_patch16_224
  img_size: 448
  layer_scale: true
weights:
  - hub: MahmoodLab/conchv1_5
    file: pytorch_model_vision.bin
  - hub: MahmoodLab/TITAN
    file: conch_v1_5_pytorch_model.bin
    revision: dac6773d9961cfc75503440676ff157a2c6e8d2e
    sha256: 09daf1912a016512e084636f9c76eee7c42f5c1f09b0461bb76082a3e0fecfa5
gated: true
keys:
  layout: conch-v1.5
input:
  resize: 448
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: conch-v1.5
width: 768
precision: fp16
licence:
  name: CC BY-NC-ND 4.0
  restriction: >-
    The licence forbids commercial use, also of models trained on the features, and the publisher allows academic
    research only.
