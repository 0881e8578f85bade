"""Export a head to ONNX: `python examples/export_onnx.py CHECKPOINT model.onnx`. It needs onnxscript.

This one is CLAM-MB. For another, run `export` where your model's code is, on a module that returns the slide's logits
and then, if it has any, the tiles' attention.
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import torch
from torch import nn


def export(model, path, width, *, batch=False, coordinates=False):
    """Give `batch` for a model that takes (1, tiles, width), and `coordinates` for one that takes them second."""

    def inputs(tiles):
        given = {"features": torch.randn(tiles, width), "coordinates": 10_000 * torch.rand(tiles, 2)}
        return {name: one[None] if batch else one for name, one in list(given.items())[: 1 + coordinates]}

    example = inputs(100)
    torch.onnx.export(
        model.eval(),
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=["logits", "attention"][: 1 + isinstance(model(*example.values()), tuple)],
        dynamic_shapes=[{int(batch): torch.export.Dim.DYNAMIC}] * len(example),
        external_data=False,
        verbose=False,
    )
    # An export can keep the example's tile count without a word, so try another.
    other = inputs(357)
    exported = onnxruntime.InferenceSession(path).run(["logits"], {name: one.numpy() for name, one in other.items()})
    own = model(*other.values())
    torch.testing.assert_close(
        torch.tensor(exported[0]), own[0] if isinstance(own, tuple) else own, atol=1e-4, rtol=1e-4
    )


class ClamMb(nn.Module):
    """Gated attention with a branch and a classifier for each class, on the tensors of CLAM's checkpoint."""

    def __init__(self, state):
        super().__init__()
        self.embed, self.tanh, self.sigmoid, self.score, self.classify = (
            self.layer(state, name)
            for name in ("attention_net.0.", ".attention_a.", ".attention_b.", ".attention_c.", "classifiers.")
        )

    @staticmethod
    def layer(state, name):
        """The classifiers are stacked, one row each. Those for single tiles serve only in training."""
        own = {key: tensor for key, tensor in state.items() if name in key and not key.startswith("instance")}
        parts = {part: torch.cat([own[key] for key in own if key.endswith(part)]) for part in ("weight", "bias")}
        layer = nn.Linear(*reversed(parts["weight"].shape))
        layer.load_state_dict(parts)
        return layer

    def forward(self, features):
        hidden = self.embed(features).relu()
        attention = self.score(self.tanh(hidden).tanh() * self.sigmoid(hidden).sigmoid()).T.softmax(dim=1)
        return (attention @ hidden * self.classify.weight).sum(dim=1) + self.classify.bias, attention


if __name__ == "__main__":
    head = ClamMb(torch.load(sys.argv[1], map_location="cpu", weights_only=True))
    export(head, sys.argv[2], head.embed.in_features)
