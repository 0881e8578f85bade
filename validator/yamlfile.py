"""Users' YAML files, read so that nothing is reinterpreted or dropped, and checked against a model."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from validator.errors import InputError
from validator.runtime.files import read_start
from validator.runtime.text import as_text

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
_SAVE_AS_UTF8 = "Save it again with the encoding UTF-8."
_NULLS = {"", "~", "null", "Null", "NULL"}

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """A model at a file boundary: immutable, with no unknown key and no NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the file's mapping with every scalar as text or None, so that `NO` and `01` stay names.

    The model that checks the mapping turns text into numbers where it expects them.
    """
    content = read_start(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise _too_large(path)
    try:
        root = yaml.compose(as_text(content, path, _SAVE_AS_UTF8), Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else path
        fix = 'Indent with spaces, and put text that holds ":" or "#" in quotes.'
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(place, f"It is not valid YAML: {problem}.", fix) from None
    except yaml.YAMLError:
        raise InputError(path, "It holds a control character.", "Remove it, or type the line again.") from None
    except RecursionError:
        raise _too_large(path) from None
    value = _Expansion(path).value(root) if root else None
    if not isinstance(value, dict | None):
        raise InputError(path, "It is not a mapping of keys to values.", 'Write lines of the form "key: value".')
    return value or {}


def _too_large(path: Path) -> InputError:
    cause = f"It is over the limit of 1 MB, or {MAX_DEPTH} levels of nesting, with its aliases expanded."
    return InputError(path, cause, "Remove what is not needed.")


class _Expansion:
    """Turns nodes into plain values, and counts their size so that aliases cannot multiply it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0

    def value(self, node: yaml.Node, depth: int = 0) -> Any:
        self.size += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self.size > MAX_BYTES or depth > MAX_DEPTH:
            raise _too_large(self.path)
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key, item in node.value:
            place = f"{self.path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(place, "A key is a list or a mapping.", "Put the key in quotes.")
            if isinstance(node, yaml.MappingNode) and node.flow_style and not _has_colon(key, item):
                fix = "Put a space after each colon, use a decimal point, and put text that holds a comma in quotes."
                raise InputError(place, f'Between the braces, "{key.value[:80]}" stands alone.', fix)
            if key.value in mapping:
                raise InputError(place, f'The key "{key.value}" appears twice.', "Keep one of the two.")
            self.size += len(key.value)
            mapping[key.value] = self.value(item, depth + 1)
        merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return merged | mapping


def _has_colon(key: yaml.Node, value: yaml.Node) -> bool:
    """YAML reads {min: 0,90} as a min of 0 and an empty key 90, and {min:0.9} as one empty key."""
    return bool(value.value) or ":" in (key.end_mark.buffer or "")[key.end_mark.pointer : value.start_mark.pointer]


def checked(model: type[Model], values: dict[str, Any], source: str | Path) -> Model:
    """Return `values` as `model`, or refuse them by the first key that is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A mistyped key is often also a missing one, and the typo is the better explanation.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    key = ".".join(str(part) for part in first["loc"] if part != "[key]")
    place = f"{source}, {key}" if key else source
    if first["type"] == "extra_forbidden":
        name = str(first["loc"][-1])
        raise InputError(place, f'"{name}" is not a known key.', suggestion(name, known_keys(model)) or "Remove it.")
    if first["type"] == "missing":
        raise InputError(place, "This key is required.", "Add it.")
    if first["type"] in ("model_type", "dict_type"):
        raise InputError(
            place, "It must hold keys of its own.", "Check the indentation, and the space after each colon."
        )
    cause = first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "float_parsing" and "," in first["input"]:
        raise InputError(place, f'"{first["input"]}" is not a number.', "Write it with a decimal point.")
    given = f' (it is "{first["input"][:80]}")' if isinstance(first["input"], str) else ""
    raise InputError(place, f"{cause}{given}.", "Correct the value.")


def known_keys(model: type[BaseModel]) -> list[str]:
    """Return the keys of the model and of every model inside it."""
    schema = model.model_json_schema()
    return [key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})]


def suggestion(name: str, known: list[str]) -> str | None:
    """Return 'Did you mean ...?' where `name` nearly matches a known one."""
    near = difflib.get_close_matches(name.lower(), [item for item in known if item != name], n=1)
    return f'Did you mean "{near[0]}"?' if near else None
