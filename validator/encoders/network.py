"""The network of an entry, before it has weights."""

from functools import partial
from typing import Any

import timm
import torch
from timm.layers import SwiGLUPacked, to_2tuple
from torch import Tensor, nn
from torch.nn import functional

from validator.encoders.entry import Architecture, Entry
from validator.errors import InputError
from validator.yamlfile import suggestion

CONCH_HEADS = 8


class TokenPool(nn.Module):
    def __init__(self, kind: str, prefix_tokens: int) -> None:
        super().__init__()
        self.kind = kind
        self.prefix_tokens = prefix_tokens  # the class token and the registers

    def forward(self, tokens: Tensor) -> Tensor:
        if self.kind == "cls":
            return tokens[:, 0]
        mean = tokens[:, self.prefix_tokens :].mean(dim=1)
        return mean if self.kind == "patch-mean" else torch.cat([tokens[:, 0], mean], dim=1)


class SpatialMean(nn.Module):
    def __init__(self, channels_last: bool) -> None:
        super().__init__()
        self.axes = (1, 2) if channels_last else (2, 3)

    def forward(self, feature_map: Tensor) -> Tensor:
        return feature_map.mean(dim=self.axes)


class ConchPool(nn.Module):
    """One learned query attends over every token, the class token included. Attributes are named as published."""

    def __init__(self, token_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(1, width))
        self.ln_q = nn.LayerNorm(width)
        self.ln_k = nn.LayerNorm(token_width)
        self.attn = nn.MultiheadAttention(width, CONCH_HEADS, kdim=token_width, vdim=token_width, batch_first=True)
        self.ln_contrast = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        context = self.ln_k(tokens)
        query = self.ln_q(self.query).expand(len(tokens), -1, -1)
        return self.ln_contrast(self.attn(query, context, context, need_weights=False)[0][:, 0])


class Conch15Pool(nn.Module):
    """As `ConchPool`, with linear maps that have no bias and one map for keys and values."""

    def __init__(self, token_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(1, width))
        self.ln_q = nn.LayerNorm(width)
        self.ln_k = nn.LayerNorm(token_width)
        self.to_q = nn.Linear(width, width, bias=False)
        self.to_kv = nn.Linear(token_width, 2 * width, bias=False)
        self.to_out = nn.Linear(width, width, bias=False)
        self.ln_contrast = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        query = self.to_q(self.ln_q(self.query)).expand(len(tokens), -1, -1)
        keys, values = self.to_kv(self.ln_k(tokens)).chunk(2, dim=-1)
        query, keys, values = (part.unflatten(2, (CONCH_HEADS, -1)).transpose(1, 2) for part in (query, keys, values))
        attended = functional.scaled_dot_product_attention(query, keys, values)  # (n, heads, 1, width / heads)
        return self.ln_contrast(self.to_out(attended.flatten(1)))


def build_pooling(entry: Entry, trunk: Any) -> nn.Module | None:
    """Return None where the trunk pools for itself."""
    fitting = _fitting_poolings(entry, trunk)
    if entry.pooling not in fitting:
        cause = f'"{entry.pooling}" does not apply to {entry.architecture}.'
        raise InputError(f"{entry.name}, pooling", cause, f"Write {' or '.join(fitting)}.")
    if entry.pooling == "model":
        return None
    if entry.pooling == "spatial-mean":
        return SpatialMean(channels_last=getattr(trunk, "output_fmt", None) == "NHWC")
    if entry.pooling in ("conch", "conch-v1.5"):
        if entry.width % CONCH_HEADS:
            raise InputError(f"{entry.name}, width", f"It is not a multiple of {CONCH_HEADS}.", "Correct the value.")
        return (ConchPool if entry.pooling == "conch" else Conch15Pool)(trunk.num_features, entry.width)
    return TokenPool(entry.pooling, trunk.num_prefix_tokens)


def _fitting_poolings(entry: Entry, trunk: Any) -> list[str]:
    if entry.architecture.last_stage is not None:
        return ["spatial-mean"]
    if not hasattr(trunk, "num_prefix_tokens"):
        return ["spatial-mean", "model"]
    with_class_token = ["cls", "cls+mean"] if getattr(trunk, "cls_token", None) is not None else []
    return [*with_class_token, "patch-mean", "model", "conch", "conch-v1.5"]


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
            return timm.create_model(architecture.timm, pretrained=False, num_classes=0, **timm_arguments(architecture))
    except (TypeError, ValueError, AssertionError, RuntimeError, IndexError) as error:
        cause = f"timm cannot build {architecture}: {error}."
        raise InputError(f"{source}, architecture", cause, "Keep only the keys that apply to this model.") from None


def timm_arguments(architecture: Architecture) -> dict[str, Any]:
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
