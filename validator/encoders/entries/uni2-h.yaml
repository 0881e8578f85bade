# UNI2-h, Mahmood Lab.
name: uni2-h
architecture:
  timm: vit_giant_patch14_224
  embed_dim: 1536
  depth: 24
  num_heads: 24
  mlp_ratio: 5.33334
  reg_tokens: 8
  no_embed_class: true
  layer_scale: true
  swiglu: true
weights:
  - hub: MahmoodLab/UNI2-h
    file: pytorch_model.bin
    revision: d517a8dd47902dd7c308b3c36f63bce47e7b9a43
    sha256: 6e077eda234bebc595868d918d3458d9dd32a050199b0ff04443b2f46a0a3b1e
gated: true
input:
  resize: 224
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 1536
precision: bf16
licence:
  name: CC BY-NC-ND 4.0
  restriction: >-
    The licence forbids commercial use, also of models trained on the features, and the publisher allows academic
    research only.
