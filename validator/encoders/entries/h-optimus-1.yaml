# H-Optimus-1, Bioptimus. The authors feed 224 px tiles and name no filter; bilinear is that of TRIDENT and STAMP.
name: h-optimus-1
architecture:
  timm: vit_giant_patch14_reg4_dinov2
  img_size: 224
weights:
  - hub: bioptimus/H-optimus-1
    file: model.safetensors
    revision: 3592cb220dec7a150c5d7813fb56e68bd57473b9
    sha256: c4f1e5b457ddf00679626053b0bf2899be6a19c3a04ad191c87ad1cdfd1abfe1
  - hub: bioptimus/H-optimus-1
    file: pytorch_model.bin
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
  name: CC BY-NC-ND 4.0
  restriction: The licence forbids commercial use.
