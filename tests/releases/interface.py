"""What programs rely on: flags, signatures and JSON fields. A release keeps its own as `interface.json`.

python -m tests.releases.interface > tests/releases/VERSION/interface.json
"""

import dataclasses
import inspect
import json
import shutil
import tempfile
from pathlib import Path

import click

import validator
from tests.pipeline.sites import command
from validator import metrics
from validator.cli.app import app
from validator.report.compare import Comparison

FIRST = Path(__file__).parent / "1.0.0"


def commands():
    """Return each command's options and arguments, by every spelling."""
    context = click.Context(app)
    return {name: _parameters(app.get_command(context, name)) for name in app.list_commands(context)}


def _parameters(command):
    found = {}
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    for one in command.params:
        names = [f"argument {arguments.index(one) + 1}"] if one in arguments else one.opts + one.secondary_opts
        for name in names:
            found[name] = {
                "required": one.required,
                "takes_value": not getattr(one, "is_flag", False),
                "repeats": one.multiple or one.nargs == -1,
                "choices": [str(choice) for choice in getattr(one.type, "choices", ())],
            }
    return found


def _public():
    for module in (validator, metrics):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)


def signatures():
    """Return the parameters of each public function, method and plain class, in order."""
    found = {}
    for name, thing in _public():
        if inspect.isclass(thing):
            own = vars(thing).items()
            found |= {f"{name}.{key}": one for key, one in own if inspect.isfunction(one) and not key.startswith("_")}
        if inspect.isfunction(thing) or dataclasses.is_dataclass(thing) or thing is validator.InputError:
            found[name] = thing
    return {name: [*map(_described, inspect.signature(thing).parameters.values())] for name, thing in found.items()}


def _described(parameter):
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    if default and " at 0x" in default:  # an address differs from run to run
        default = f"a {type(parameter.default).__name__}"
    return {"name": parameter.name, "kind": parameter.kind.name, "default": default}


def attributes():
    """Return the fields and properties of each public class, and its public bases."""
    found = {}
    for name, thing in _public():
        if inspect.isclass(thing):
            fields = getattr(thing, "model_fields", None) or getattr(thing, "__dataclass_fields__", {})
            properties = [key for key, one in vars(thing).items() if isinstance(one, property)]
            bases = [f"is {base.__name__}" for base in thing.__mro__[1:] if base.__name__.endswith("Error")]
            found[name] = [*fields, *properties, *bases]
    return found


def json_fields(scratch):
    """Return the dotted paths in the JSON of `check`, `verify` and `compare`, and in `results.json`."""
    study = shutil.copytree(FIRST / "study", scratch / "study")
    max(study.rglob("*.h5")).write_bytes(b"damaged")
    checked = command("check", "--profile", FIRST / "profile.yaml", "--data", study, "--json", out=scratch)
    verified = command("verify", FIRST / "approved", "--json")
    compared = command("compare", FIRST / "report", FIRST / "approved", "--json", out=scratch)
    named = {"Reference", "Twin", "Shifted", "er", "negative", "positive"}
    fields = {
        "check": _paths(checked.json, named),
        "verify": _paths(verified.json, named),
        "compare": _paths(compared.json, named) | _declared(Comparison.model_json_schema()),
        "results": _declared(validator.Results.model_json_schema()),
    }
    return {name: sorted(paths) for name, paths in fields.items()}


def _paths(value, named, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in _paths(item, named, prefix)}
    found = set()
    for key, item in value.items() if isinstance(value, dict) else ():
        path = prefix + ("*" if key in named else key)
        found |= {path} | _paths(item, named, f"{path}.")
    return found


def _declared(schema):
    def walk(node, prefix):
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], prefix)
        for child in [*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items")]:
            yield from walk(child, prefix)
        for child in [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]:
            yield from walk(child, f"{prefix}*.")
        for key, child in node.get("properties", {}).items():
            yield prefix + key
            yield from walk(child, f"{prefix}{key}.")

    return set(walk(schema, ""))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record = {"commands": commands(), "signatures": signatures(), "attributes": attributes()}
        print(json.dumps(record | {"json": json_fields(Path(folder))}, indent=1))
