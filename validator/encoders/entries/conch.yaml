# CONCH, Mahmood Lab: the image side, before the projection into the space that it shares with text.
name: conch
architecture:
  timm: vit_base_patch16_224
  img_size: 448
weights:
  - hub: MahmoodLab/CONCH
    file: pytorch_model.bin
    revision: f9ca9f877171a28ade80228fb195ac5d79003357
    sha256: 40a9644b9ba0e83a74576e0a5e5f7313599fa9c9cdaf3c20f8a3e271b0e9ae7c
gated: true
keys:
  layout: conch
  strip_prefix: visual.
  drop: [text., text_decoder., logit_scale, attn_pool_caption., ln_caption., proj_contrast]
input:
  resize: 448
  interpolation: bicubic
  mean: [0.48145466, 0.4578275, 0.40821073]
  std: [0.26862954, 0.26130258, 0.27577711]
pooling: conch
width: 512
precision: fp32
licence:
  name: CC BY-NC-ND 4.0
  restriction: >-
    The licence forbids commercial use, also of models trained on the features, and the publisher allows academic
    research only.
