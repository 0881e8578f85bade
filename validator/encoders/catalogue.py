"""From what a user types after --encoder to an entry."""

from functools import cache
from pathlib import Path
from typing import Any

from validator.encoders.entry import Entry, plain
from validator.errors import InputError
from validator.yamlfile import checked, read_yaml, suggestion

ENTRIES = Path(__file__).parent / "entries"


@cache
def built_in_entries() -> tuple[Entry, ...]:
    files = sorted(ENTRIES.glob("*.yaml"), key=lambda path: path.stem)
    return tuple(checked(Entry, read_yaml(path), path) for path in files)


def find_entry(name: str, base: Path = Path()) -> Entry:
    """Return the entry of a listed name, `timm:MODEL`, or a YAML file, whose path may be relative to `base`."""
    name = name.strip()
    if name.lower().startswith("timm:"):
        from validator.encoders.timm_models import timm_entry

        return timm_entry(name[len("timm:") :])
    if name.lower().endswith((".yaml", ".yml")):
        return _own_entry(base / Path(name).expanduser())
    return _built_in(name, "--encoder")


def _built_in(name: str, source: str) -> Entry:
    entries = {entry.slug: entry for entry in built_in_entries()}
    if plain(name) in entries:
        return entries[plain(name)]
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
