"""From what a user types after --encoder to an entry."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

from validator.encoders.entry import Architecture, Entry, plain
from validator.errors import InputError
from validator.yamlfile import checked, read_yaml, suggestion

ENTRIES = Path(__file__).parent / "entries"
# TRIDENT's, CLAM's and STAMP's names, where they differ from the listed ones by more than punctuation.
_OTHER_NAMES = {
    "univ1": "uni",
    "univ2": "uni2-h",
    "uni2": "uni2-h",
    "conchv1": "conch",
    "conch15": "conch-v1.5",
    "gigapath": "prov-gigapath",
    "virchowfull": "virchow",
    "resnet50": "resnet50-imagenet",
    "resnet50trunc": "resnet50-imagenet",
}


@cache
def built_in_entries() -> tuple[Entry, ...]:
    files = sorted(ENTRIES.glob("*.yaml"), key=lambda path: path.stem)
    return tuple(checked(Entry, read_yaml(path), path) for path in files)


def listed_name(name: str | None) -> str | None:
    """Return the listed encoder that a name means, in any tool's spelling, or None."""
    listed = {_letters(entry.name): entry.slug for entry in built_in_entries()}
    return (_OTHER_NAMES | listed).get(_letters(name or ""))


def same_encoder(first: str, second: str) -> bool:
    return (listed_name(first) or _letters(first)) == (listed_name(second) or _letters(second))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_entry(name: str, base: Path = Path()) -> Entry:
    """Return the entry of a listed name, `timm:MODEL`, or a YAML file, whose path may be relative to `base`."""
    name = name.strip()
    if name.lower().startswith("timm:"):
        return _timm_entry(name[len("timm:") :])
    if name.lower().endswith((".yaml", ".yml")):
        return _own_entry(base / Path(name).expanduser())
    return _built_in(name, "--encoder")


def _built_in(name: str, source: str) -> Entry:
    entries = {entry.slug: entry for entry in built_in_entries()}
    if listed := listed_name(name):
        return entries[listed]
    model = plain(name).rpartition("/")[2]  # the name of a repository is a likely slip
    near = f'Did you mean "{model}"?' if model in entries else suggestion(model, list(entries))
    choices = 'Give a name that "validator encoders" lists, timm:MODEL, or a .yaml file.'
    raise InputError(source, f'"{name}" is not a known encoder.', f"{near} {choices}" if near else choices)


def _own_entry(path: Path) -> Entry:
    values = read_yaml(path)
    if (parent := values.pop("extends", None)) is not None:
        inherited = _built_in(str(parent), f"{path}, extends").model_dump(exclude={"name"})
        values = _merged(inherited, values)
    entry = checked(Entry, values, path)
    # A report that names a published model must have run that model's own recipe.
    if entry.name.startswith("timm:") or entry.slug in {known.slug for known in built_in_entries()}:
        raise InputError(f"{path}, name", f'"{entry.name}" is the name of a built-in encoder.', "Choose another name.")
    folder = path.resolve().parent
    weights = [
        item if item.hub else item.model_copy(update={"file": str(folder / item.file)}) for item in entry.weights
    ]
    return entry.model_copy(update={"weights": tuple(weights)})


def _merged(inherited: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    sections = {
        key: inherited[key] | value
        for key, value in own.items()
        if isinstance(value, dict) and isinstance(inherited.get(key), dict)
    }
    return inherited | own | sections


def _timm_entry(model: str) -> Entry:
    """Return the entry that does what timm's own evaluation transform and `num_classes=0` do."""
    import timm  # Seconds, with torch, which a listed name need not pay.

    from validator.encoders.network import build_trunk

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
    import timm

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
