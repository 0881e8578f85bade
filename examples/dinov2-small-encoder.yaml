# An encoder of your own is a file like this one: validator --encoder examples/dinov2-small-encoder.yaml ...
# DINOv2-small (Meta AI) was trained on natural images. It is small and open, and laid out like Phikon-v2.
name: dinov2-small
architecture:
  timm: vit_small_patch14_dinov2
  img_size: 224
weights:
  # For a file of your own, leave out "hub" and give its path from this file's folder.
  - hub: facebook/dinov2-small
    file: model.safetensors
    sha256: ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1
keys:
  layout: transformers
input:
  resize: 256
  crop: 224
  interpolation: bicubic
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
pooling: cls
width: 384
precision: fp32
licence:
  name: Apache-2.0
