# Prov-GigaPath's tile encoder, Providence and Microsoft. The authors crop; they do not shrink the whole tile.
name: prov-gigapath
architecture:
  timm: vit_giant_patch14_dinov2
  img_size: 224
  patch_size: 16
weights:
  - hub: prov-gigapath/prov-gigapath
    file: pytorch_model.bin
    revision: eba85dd46097c3eedfcc2a3a9a930baecb6bcc19
    sha256: 877947214318afa9e011754b74bbc3894a1f480a253afc7bc8045b8321dedd63
gated: true
input:
  resize: 256
  crop: 224
  interpolation: bicubic
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 1536
precision: fp16
licence:
  name: Apache-2.0
  restriction: The authors allow research only, and rule out clinical use and any deployment, commercial or not.
