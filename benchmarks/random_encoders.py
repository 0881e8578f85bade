"""Encoders of real shapes with random weights, which need no network and are as fast as the real ones."""

from pathlib import Path

import timm
import torch
import yaml
from safetensors.torch import save_file

from validator.encoders import EncoderChoice, find_encoder
from validator.encoders.catalogue import find_entry
from validator.encoders.entry import Entry
from validator.encoders.network import timm_arguments


def timm_model(entry: Entry, device: str = "cpu") -> torch.nn.Module:
    with torch.device(device):
        return timm.create_model(entry.architecture.timm, num_classes=0, **timm_arguments(entry.architecture)).eval()


def random_encoder(folder: Path, name: str, device: str = "cpu", **architecture: int) -> tuple[Path, EncoderChoice]:
    """Write an encoder file with the recipe of `name`, changed by `architecture`, and return it with its encoder."""
    values = find_entry(name).model_dump(mode="json", exclude_defaults=True, exclude={"keys", "gated"})
    slug = f"random-{find_entry(name).slug}"
    values["architecture"] |= architecture
    values |= {"name": slug, "weights": [{"file": f"{slug}.safetensors"}]}
    torch.manual_seed(0)
    save_file(timm_model(Entry(**values), device).state_dict(), folder / f"{slug}.safetensors")
    path = folder / f"{slug}.yaml"
    path.write_text(yaml.safe_dump(values))
    return path, find_encoder(str(path))
