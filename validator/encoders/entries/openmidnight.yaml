# OpenMidnight, Sophont and MedARC.
name: openmidnight
architecture:
  timm: vit_giant_patch14_reg4_dinov2
  img_size: 224
weights:
  - hub: SophontAI/OpenMidnight
    file: teacher_checkpoint_load.pt
    revision: 87189e6674d397a14a5cd342c97b1a1615a185aa
    sha256: b57121fc10e2b04c9e85514fa5e4c23b75329301e05bfc756c3bca57312505be
gated: true
keys:
  layout: dinov2
input:
  resize: 224
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 1536
precision: fp32
licence:
  name: Apache-2.0
