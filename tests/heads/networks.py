"""Small networks in the shapes of published heads, and a quick way to write a plain ONNX file."""

import math

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

WIDTH = 16


class Transformer(nn.Module):
    """As STAMP's: a class token, pre-norm blocks, and attention that is lowered by the distance between tiles."""

    def __init__(self):
        super().__init__()
        self.class_token = nn.Parameter(torch.randn(1, 1, 8))
        self.project_features = nn.Sequential(nn.Linear(WIDTH, 8), nn.GELU(), nn.Dropout(0.5))
        self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24)
        self.plain = nn.MultiheadAttention(8, 2, batch_first=True)
        self.mlp_head = nn.Linear(8, 2)

    def forward(self, bags, coords):
        tokens = torch.cat([self.class_token, self.project_features(bags)], dim=1)
        places = torch.cat([torch.zeros(1, 1, 2), coords], dim=1)
        query, key, value = self.qkv(self.norm(tokens)).chunk(3, dim=-1)
        distances = torch.linalg.norm(places[:, :, None] - places[:, None], dim=-1) / 1e6
        tokens = tokens + ((query @ key.mT).softmax(dim=-1) - distances) @ value
        normed = self.norm(tokens)
        tokens = tokens + self.plain(normed, normed, normed, need_weights=False)[0]
        return self.mlp_head(self.norm(tokens)[:, 0])


class Mlp(nn.Module):
    """As STAMP's, on the mean of a batch of bags."""

    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 2))

    def forward(self, bags):
        return self.mlp(bags.mean(dim=1))


class Dsmil(nn.Module):
    """Every tile attends to the tile that scores highest. It has one output, and attention as (tiles, 1)."""

    def __init__(self):
        super().__init__()
        self.i_classifier = nn.Linear(WIDTH, 1)
        self.b_classifier = nn.ModuleDict({"q": nn.Linear(WIDTH, 4), "fcc": nn.Conv1d(1, 1, WIDTH)})

    def forward(self, bag):
        critical = bag.index_select(0, self.i_classifier(bag).sort(dim=0, descending=True).indices[0])
        attention = (self.b_classifier.q(bag) @ self.b_classifier.q(critical).T / 2).softmax(dim=0)
        return self.b_classifier.fcc((attention.T @ bag)[None]).view(1, -1), attention


class Squared(nn.Module):
    """As TransMIL: the tiles are padded to a square, whose side is worked out in Python, and convolved."""

    def __init__(self):
        super().__init__()
        self.pos_layer, self.out = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH), nn.Linear(WIDTH, 2)

    def forward(self, bags):
        tiles = int(bags.shape[1])
        side = math.ceil(math.sqrt(tiles))
        square = torch.cat([bags, bags[:, : side * side - tiles]], dim=1).transpose(1, 2)
        return self.out(self.pos_layer(square.reshape(1, WIDTH, side, side)).mean(dim=(2, 3)))


def write_onnx(path, weight, *last, bias=0.0, shape=("tiles", WIDTH), pooled=True, domain="", **saving):
    """Write the mean of a bag, through a linear layer of (outputs, WIDTH), and then through the operators `last`."""
    weights = {"w": np.atleast_2d(weight).T, "b": np.atleast_1d(bias)}
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["m"], axes=[-2]) if pooled else helper.make_node("Identity", "x", "m"),
        helper.make_node("MatMul", ["m", "w"], ["p"]),
        helper.make_node("Add", ["p", "b"], ["y0"]),
        *(helper.make_node(name, [f"y{n}"], [f"y{n + 1}"], domain=domain) for n, name in enumerate(last)),
    ]
    graph = helper.make_graph(
        nodes,
        "head",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(f"y{len(last)}", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(array), name) for name, array in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path, **saving)
    return path
