# CTransPath, Wang and others. The authors' own file is not on the hub, so downloads come from a mirror.
# CHIEF's checkpoint has the same shapes and is another model.
name: ctranspath
architecture:
  timm: swin_tiny_patch4_window7_224
  conv_stem: true
weights:
  - hub: 1aurent/swin_tiny_patch4_window7_224.CTransPath
    file: model.safetensors
    revision: 59c740e4ed91dda4ebe094b64e4cd2e015c31810
    sha256: 158e29683f19cfb0018d040b95610802b640db60d38b00b25ea7db674cd141e4
  - file: ctranspath.pth
    sha256: 7c998680060c8743551a412583fac689db43cec07053b72dfec6dcd810113539
keys:
  layout: ctranspath
input:
  resize: 224
  interpolation: bilinear
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: spatial-mean
width: 768
precision: fp32
licence:
  name: GPL-3.0
  restriction: The authors offer these weights for non-commercial academic use only.
