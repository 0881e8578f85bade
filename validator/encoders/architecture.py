"""The network of an entry, before it has weights."""

from functools import partial
from typing import Any

import timm
import torch
from timm.layers import SwiGLUPacked, to_2tuple
from torch import Tensor, nn

from validator.encoders.entry import Architecture, Entry
from validator.encoders.pooling import build_pooling
from validator.errors import InputError
from validator.yamlfile import suggestion


class ConvStem(nn.Module):
    """CTransPath's stem: two strided 3 x 3 convolutions and a 1 x 1, in place of Swin's 4 x 4 patches."""

    def __init__(self, img_size: int | tuple[int, int], embed_dim: int, **unused: Any) -> None:
        super().__init__()
        self.grid_size = tuple(side // 4 for side in to_2tuple(img_size))
        layers: list[nn.Module] = []
        for before, after in ((3, embed_dim // 8), (embed_dim // 8, embed_dim // 4)):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        self.proj = nn.Sequential(*layers, nn.Conv2d(embed_dim // 4, embed_dim, 1))
        self.norm = nn.LayerNorm(embed_dim)

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(self.proj(images).permute(0, 2, 3, 1))


class Network(nn.Module):
    """Normalised images (n, 3, size, size) to features (n, width)."""

    def __init__(self, entry: Entry) -> None:
        super().__init__()
        self.trunk: Any = build_trunk(entry.architecture, entry.name)
        self.is_cut_short = entry.architecture.last_stage is not None
        with torch.random.fork_rng(devices=[]):
            self.pool = build_pooling(entry, self.trunk)

    def forward(self, images: Tensor) -> Tensor:
        if self.pool is None:
            return self.trunk(images)
        return self.pool(self.trunk(images)[0] if self.is_cut_short else self.trunk.forward_features(images))


def build_trunk(architecture: Architecture, source: str) -> Any:
    """Return the timm model with no classifier. Its tensors are placeholders that a checkpoint must replace."""
    if not timm.is_model(architecture.timm):
        fix = suggestion(architecture.timm, timm.list_models()) or "Give a name from timm.list_models()."
        raise InputError(f"{source}, architecture.timm", f'timm has no model "{architecture.timm}".', fix)
    # Drawing a billion random weights takes longer than reading the real ones, and as much memory again. Only plain
    # ViTs skip that: other families compute tables as they are built, which no checkpoint holds.
    is_plain_vit = timm.model_entrypoint(architecture.timm).__module__ == "timm.models.vision_transformer"
    try:
        with torch.random.fork_rng(devices=[]), torch.device("meta" if is_plain_vit else torch.get_default_device()):
            return timm.create_model(architecture.timm, pretrained=False, num_classes=0, **_arguments(architecture))
    except (TypeError, ValueError, AssertionError, RuntimeError, IndexError) as error:
        cause = f"timm cannot build {architecture}: {error}."
        raise InputError(f"{source}, architecture", cause, "Keep only the keys that apply to this model.") from None


def _arguments(architecture: Architecture) -> dict[str, Any]:
    own = {"timm", "layer_scale", "swiglu", "norm_eps", "conv_stem", "last_stage"}
    arguments = architecture.model_dump(exclude=own, exclude_none=True)
    if architecture.layer_scale:
        arguments["init_values"] = 1.0
    if architecture.swiglu:
        arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    if architecture.norm_eps is not None:
        arguments["norm_layer"] = partial(nn.LayerNorm, eps=architecture.norm_eps)
    if architecture.conv_stem:
        arguments["embed_layer"] = ConvStem
    if architecture.last_stage is not None:
        arguments |= {"features_only": True, "out_indices": (architecture.last_stage,)}
    return arguments
