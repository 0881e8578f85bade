"""Weights into a network: all of them and nothing else, or a refusal that names the tensors."""

from pathlib import Path

import torch

from validator.encoders.architecture import Network
from validator.encoders.checkpoint import Tensors, read_checkpoint
from validator.encoders.entry import Entry
from validator.encoders.layouts import network_tensors
from validator.errors import InputError


def load_network(entry: Entry, path: Path) -> Network:
    """Return the frozen network, on the CPU."""
    network = Network(entry)
    expected = network.state_dict()
    # Old checkpoints lack BatchNorm's count of training steps, which plays no part in the output.
    counters = {name: value for name, value in expected.items() if name.endswith(".num_batches_tracked")}
    tensors = counters | network_tensors(read_checkpoint(path, entry.keys), entry, network)
    if differences := _differences(tensors, expected):
        fix = f"Give the weights of {entry.name}, or describe this model in an encoder file of its own."
        raise InputError(path, f"These are not weights for {entry.name}: {'; '.join(differences)}.", fix)
    network.load_state_dict(tensors, strict=True, assign=True)
    return network.eval().requires_grad_(False)


def _differences(tensors: Tensors, expected: dict[str, torch.Tensor]) -> list[str]:
    faults = {
        "missing": [name for name in expected if name not in tensors],
        "unexpected": [name for name in tensors if name not in expected],
        "of the wrong shape": [
            f"{name} is {tuple(tensors[name].shape)} and not {tuple(wanted.shape)}"
            for name, wanted in expected.items()
            if name in tensors and tensors[name].shape != wanted.shape
        ],
        "not floating point": [
            name
            for name, wanted in expected.items()
            if name in tensors and wanted.is_floating_point() and not tensors[name].is_floating_point()
        ],
    }
    return [f"{len(names)} {fault} ({_first_few(names)})" for fault, names in faults.items() if names]


def _first_few(names: list[str]) -> str:
    return ", ".join(name.removeprefix("trunk.") for name in names[:3]) + (", …" if len(names) > 3 else "")
