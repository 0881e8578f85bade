# H0-mini, Bioptimus and Owkin.
name: h0-mini
architecture:
  timm: vit_base_patch14_reg4_dinov2
  img_size: 224
  mlp_ratio: 5.33334
  swiglu: true
weights:
  - hub: bioptimus/H0-mini
    file: model.safetensors
    revision: 5b5cc0505d19ae558270045eb0df8c34df4d9609
    sha256: 5e4de45a6527a8160f7c21fe3105c987757efe30ce581e1f2cf5809476069ade
gated: true
input:
  resize: 224
  interpolation: bicubic
  mean: [0.707223, 0.578729, 0.703617]
  std: [0.211883, 0.230117, 0.177517]
pooling: cls
width: 768
precision: fp16
licence:
  name: CC BY-NC-ND 4.0
  restriction: The licence forbids commercial use.
