"""Flags that several commands share."""

import os
from pathlib import Path

import click

from validator.errors import InputError

IN_IMAGE = "VALIDATOR_IMAGE" in os.environ
PATH = click.Path(path_type=Path)


MOUNTS = """Mount the study in SITE, an output folder OUT that you have made, and the weights:
  docker run --rm --gpus all --user "$(id -u):$(id -g)" \\
    -v "$PWD/SITE:/data:ro" -v "$PWD/OUT:/out" -v "$PWD/WEIGHTS:/models:ro" \\
    validator --profile breast-er
SITE holds slides/<scanner>/<id>.<ext>, and WEIGHTS a subfolder per encoder.
To sign with the laboratory's key, add -v "$PWD/KEYS:/keys:ro"."""


def require_mounts(data: Path) -> None:
    """In the image, say which mounts are needed when there is no study."""
    if IN_IMAGE and data == Path("/data") and not _mount("/data"):
        raise InputError(data, "Nothing is mounted there.", MOUNTS)


def _mount(path: str) -> Path | None:
    """Return a folder of the image where something is mounted on it. One that cannot be listed is not empty."""
    try:
        return Path(path) if IN_IMAGE and any(Path(path).iterdir()) else None
    except FileNotFoundError:
        return None
    except OSError as error:
        cause = f"User {os.getuid()} cannot list what is mounted there: {error.strerror}."
        fix = 'Run as one who can, with --user "$(id -u):$(id -g)" or --group-add. Under SELinux, mount it with z.'
        raise InputError(path, cause, fix) from None


profile = click.option("--profile", required=True, metavar="NAME|FILE", help="The protocol and its limits.")
data = click.option(
    "--data", type=PATH, default="/data" if IN_IMAGE else "data", show_default=True, help="The study's data folder."
)
out = click.option(
    "--out", type=PATH, default="/out" if IN_IMAGE else "out", show_default=True, help="Where everything is written."
)
encoder = click.option(
    "--encoder",
    "encoders",
    multiple=True,
    metavar="NAME",
    help="A listed name, timm:MODEL or a YAML file. May be repeated. Overrides study.yaml.",
)
weights = click.option(
    "--weights", type=PATH, default=lambda: _mount("/models"), help="A file, or a folder with a subfolder per encoder."
)
reference = click.option("--reference", metavar="SCANNER", help="The scanner to judge against. Overrides study.yaml.")
key = click.option(
    "--key", default=lambda: _mount("/keys"), metavar="PATH|URI", help="A key file, its folder, or a pkcs11: URI."
)
timestamp_url = click.option("--timestamp-url", metavar="URL", help="An RFC 3161 time-stamp service for the signature.")
seed = click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True, help="For all sampling.")
device = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16", "fp16"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="The encoder's arithmetic. With auto, a study keeps the one that it has.",
)
workers = click.option("--workers", type=click.IntRange(1), help="Slides read at once, and cores used on a CPU.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Spread the work over a Dask cluster.")
paper = click.option(
    "--paper", type=click.Choice(["a4", "letter"], case_sensitive=False), default="a4", help="PDF size."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
corrections = click.option("--corrections", is_flag=True, help="Also try corrections, on held-out patients.")
