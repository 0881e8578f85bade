# H-Optimus-0, Bioptimus. The authors feed 224 px tiles and name no filter; bilinear is that of TRIDENT and STAMP.
name: h-optimus-0
architecture:
  timm: vit_giant_patch14_reg4_dinov2
  img_size: 224
weights:
  - hub: bioptimus/H-optimus-0
    file: pytorch_model.bin
    revision: b145cc1e6c6b30d3251aa8b1f844e6974188a743
    sha256: bf47b8467403079798661601b6ab06533be789da48d3f8b510aaefe2fbc55cd3
gated: true
input:
  resize: 224
  interpolation: bilinear
  mean: [0.707223, 0.578729, 0.703617]
  std: [0.211883, 0.230117, 0.177517]
pooling: cls
width: 1536
precision: fp16
licence:
  name: Apache-2.0
