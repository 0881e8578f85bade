task: er
classes: [negative, positive]
encoder: {name: 'timm:resnet18.a1_in1k'}
tiling: {size_px: 256, mpp: 0.435, colour: raw}
weights: [er.onnx]
output: logits
