format: 1
task: er
classes:
- negative
- positive
threshold: 0.5
encoder:
  name: timm:resnet18.a1_in1k
  fingerprint: bed54064b5ba97ea2dc9ee96772859ab355c15692809e4edb0cd1e5af3d5b389
tiling:
  size_px: 256
  mpp: 0.435
  colour: raw
  min_tissue: 0.25
weights:
- er-01.safetensors
- er-02.safetensors
combine: separate
surrogate: true
trained_on:
  salt: 28fdbe7d56f50f4d86a4413dd53d881e
  hashes:
  - 0bb152723d00da1aca00
  - 34fc5c41729a7dbe6c81
  - 4fdabd1de0e3417504dd
  - f8dff00ada07e7f98eb1
