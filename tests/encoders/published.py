"""What the publishers state, written down apart from the entries that it checks, and helpers for small stand-ins."""

from typing import NamedTuple

import numpy as np
import timm
import torch
import yaml
from PIL import Image
from timm.layers import SwiGLUPacked
from torchvision import transforms

from validator.encoders import find_encoder

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BIOPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 1e-5}
CPU = torch.device("cpu")


class Facts(NamedTuple):
    parameters: int | None
    width: int
    resize: int
    crop: int
    interpolation: str
    statistics: tuple
    precision: str
    restricted: bool


FACTS = {
    "uni": Facts(303_350_784, 1024, 224, 224, "bilinear", IMAGENET, "fp16", True),
    "uni2-h": Facts(681_394_176, 1536, 224, 224, "bilinear", IMAGENET, "bf16", True),
    "virchow": Facts(631_229_184, 2560, 224, 224, "bicubic", IMAGENET, "fp16", False),
    "virchow2": Facts(631_239_424, 2560, 224, 224, "bicubic", IMAGENET, "fp16", True),
    "h-optimus-0": Facts(1_134_774_272, 1536, 224, 224, "bilinear", BIOPTIMUS, "fp16", False),
    "h-optimus-1": Facts(1_134_774_272, 1536, 224, 224, "bilinear", BIOPTIMUS, "fp16", True),
    "h0-mini": Facts(85_739_520, 768, 224, 224, "bicubic", BIOPTIMUS, "fp16", True),
    "conch": Facts(86_250_240 + 1_316_864, 512, 448, 448, "bicubic", CLIP, "fp32", True),
    "conch-v1.5": Facts(303_952_896 + 2_758_400, 768, 448, 448, "bilinear", IMAGENET, "fp16", True),
    "phikon": Facts(85_798_656, 768, 224, 224, "bilinear", IMAGENET, "fp32", True),
    "phikon-v2": Facts(303_350_784, 1024, 224, 224, "bicubic", IMAGENET, "fp32", True),
    "ctranspath": Facts(27_520_038, 768, 224, 224, "bilinear", IMAGENET, "fp32", True),
    "retccl": Facts(23_508_032, 2048, 256, 256, "bilinear", IMAGENET, "fp32", True),
    "prov-gigapath": Facts(1_134_953_984, 1536, 256, 224, "bicubic", IMAGENET, "fp16", True),
    "resnet50-imagenet": Facts(8_543_296, 1024, 224, 224, "bilinear", IMAGENET, "fp32", False),
    # No exact count is published for these. Their shapes are checked against `transformers` models.
    "midnight-12k": Facts(None, 3072, 224, 224, "bilinear", HALF, "fp32", False),
    "openmidnight": Facts(None, 1536, 224, 224, "bilinear", IMAGENET, "fp32", False),
    "hibou-b": Facts(None, 768, 224, 224, "bicubic", HIBOU, "fp32", False),
    "hibou-l": Facts(None, 1024, 224, 224, "bicubic", HIBOU, "fp32", False),
}


def tiles(count=2, side=256):
    """Return uint8 (n, 3, side, side) with smooth areas and with edges from black to white."""
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 256, (count, 9, 9, 3), dtype=np.uint8)
    pixels = np.stack([Image.fromarray(tile).resize((side, side), Image.Resampling.BICUBIC) for tile in coarse])
    pixels[:, 40:60, 30:90] = 255 * rng.integers(0, 2, (count, 20, 60, 3))
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def pillow_images(batch):
    return [Image.fromarray(tile.permute(1, 2, 0).numpy()) for tile in batch]


def authors_input(batch, facts):
    steps = [
        transforms.Resize(facts.resize, transforms.InterpolationMode(facts.interpolation)),
        transforms.CenterCrop(facts.crop),
        transforms.ToTensor(),
        transforms.Normalize(*facts.statistics),
    ]
    return torch.stack([transforms.Compose(steps)(image) for image in pillow_images(batch)])


@torch.no_grad()
def scrambled(model):
    """Give every tensor its own values. Fresh norms and layer scales are constants, which would hide a swap."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            noise = torch.rand(tensor.shape, generator=generator) - 0.5
            if tensor.ndim == 1:
                tensor.copy_(0.3 * noise + (0 if name.endswith(("bias", "running_mean")) else 1))
            else:
                tensor.copy_(noise * (3 / tensor[0].numel() ** 0.5 if name.endswith("weight") else 1))
    return model.eval().requires_grad_(False)


def encoder_file(folder, **values):
    path = folder / "encoder.yaml"
    path.write_text(yaml.safe_dump({"name": "stand-in", **values}))
    return str(path)


def loaded(folder, weights, /, **values):
    return find_encoder(encoder_file(folder, **values), weights).load(CPU)


TINY = {
    "architecture": {"timm": "vit_tiny_patch16_224", "img_size": 32, "embed_dim": 12, "depth": 1},
    "input": {"resize": 32, "interpolation": "bilinear", "mean": [0.5] * 3, "std": [0.5] * 3},
    "pooling": "cls",
    "width": 12,
}


def tiny_tensors():
    return scrambled(
        timm.create_model("vit_tiny_patch16_224", img_size=32, embed_dim=12, depth=1, num_classes=0)
    ).state_dict()
