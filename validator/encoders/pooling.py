"""From a trunk's tokens (n, tokens, width) or feature map to one vector a tile."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from validator.encoders.entry import Entry
from validator.errors import InputError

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
