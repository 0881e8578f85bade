"""An entry for any pretrained timm model, from the configuration that ships inside timm."""

import math

import timm

from validator.encoders.entry import Architecture, Entry
from validator.encoders.network import build_trunk
from validator.errors import InputError
from validator.yamlfile import checked, suggestion


def timm_entry(model: str) -> Entry:
    """Return the entry that does what timm's own evaluation transform and `num_classes=0` do."""
    name = _full_name(model)
    config = timm.get_pretrained_cfg(name)
    source = f"timm:{name}"
    channels, height, width = config.input_size
    if channels != 3 or height != width:
        raise InputError(source, "This model does not take square RGB images.", "Choose another model.")
    trunk = build_trunk(Architecture(timm=name), source)
    classifiers = [config.classifier] if isinstance(config.classifier, str) else config.classifier or []
    hub = f"timm/{name}" if config.hf_hub_id == "timm/" else config.hf_hub_id
    files = [config.hf_hub_filename] if config.hf_hub_filename else ["model.safetensors", "pytorch_model.bin"]
    licence = config.license or "Not stated"
    restricted = "-nc" in licence.lower() or "noncommercial" in licence.lower().replace("-", "")
    values = {
        "name": source,
        "architecture": {"timm": name},
        "weights": [{"hub": hub, "file": file} for file in files if hub],
        "keys": {"drop": [f"{classifier}." for classifier in classifiers]},
        "input": {
            "resize": math.floor(height / config.crop_pct),
            "crop": height,
            "interpolation": config.interpolation,
            "mean": config.mean,
            "std": config.std,
        },
        "pooling": "model",
        "width": getattr(trunk, "head_hidden_size", None) or trunk.num_features,
        "licence": {"name": licence, "restriction": "The licence forbids commercial use." if restricted else None},
    }
    return checked(Entry, values, source)


def _full_name(model: str) -> str:
    """Return architecture.tag. A bare architecture gets timm's default tag, so that the report names the weights."""
    known = timm.list_pretrained()
    wanted = model.strip().lower().removeprefix("timm/").replace("-", "_")
    if "." not in wanted and timm.is_model_pretrained(wanted) and (tag := timm.get_pretrained_cfg(wanted).tag):
        return f"{wanted}.{tag}"
    for name in known:
        if name.lower().replace("-", "_") == wanted:
            return str(name)
    near = suggestion(wanted, known) if "." in wanted else suggestion(wanted, timm.list_models())
    fix = near or "Give a name from timm.list_pretrained(), or describe the model in a YAML file."
    raise InputError(f"timm:{model}", "timm has no pretrained model of this name.", fix)
