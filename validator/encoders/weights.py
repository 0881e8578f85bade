"""An encoder's weights file: found under --weights, in the Hugging Face cache or on the hub, and seen to be whole."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from validator.encoders import hub
from validator.encoders.catalogue import built_in_entries
from validator.encoders.entry import Entry, plain
from validator.encoders.hub import CONFIG
from validator.errors import InputError
from validator.runtime.files import read_start, written_whole

SUFFIXES = (".safetensors", ".bin", ".pth", ".pt", ".ckpt")
USUAL_NAMES = {"model", "pytorch-model"}
COPY_AGAIN = "Download or copy the file again, and compare its size with the original's."


def find_weights(entry: Entry, weights: Path | None) -> Path:
    """Return the weights file, which is downloaded to the Hugging Face cache if it is nowhere on this machine."""
    return local_weights(entry, weights) or _fetched(entry, weights)


def local_weights(entry: Entry, weights: Path | None, *, loose: bool = True) -> Path | None:
    """Return the weights file without using the network.

    With `loose`, a file at the top of the folder counts although its name does not say whose it is.
    """
    try:
        if weights is not None and not weights.exists():
            raise InputError(weights, "There is no such file or folder.", "Correct --weights.")
        if weights is not None and not weights.is_dir():
            return weights
        beside_entry = [Path(item.file) for item in entry.weights if not item.hub and Path(item.file).is_absolute()]
        found = next(filter(Path.is_file, beside_entry), None)
        if found is None and weights is not None:
            found = _in_folder(entry, weights, loose)
    except OSError as error:
        fix = "Let this user read the weights and enter their folders."
        raise InputError(error.filename or str(weights), f"It cannot be read: {error.strerror}.", fix) from None
    return found or hub.cached(entry)


def download_weights(entry: Entry, folder: Path) -> Path:
    """Put the weights where `--weights folder` finds them, as real files that can be carried elsewhere."""
    target = folder / entry.slug
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if present := _in_folder(entry, folder, loose=False):
            return present
        source = local_weights(entry, None) or _fetched(entry, folder)
        for file in filter(Path.is_file, (source.with_name(CONFIG), source)):
            with written_whole(target / file.name) as scratch:
                shutil.copyfile(file, scratch)
    except OSError as error:
        raise InputError(target, f"It cannot be written: {error.strerror}.", "Choose another folder.") from None
    return target / source.name


def _fetched(entry: Entry, weights: Path | None) -> Path:
    try:
        return hub.download(entry)
    except hub.Unavailable as reason:
        first = entry.weights[0] if entry.weights else None
        if first and not first.hub:
            fix = f"Correct the path in the file of {entry.name}, or give the weights with --weights."
            raise InputError(first.file, "There is no such file.", fix) from None
        place = (weights or Path("WEIGHTS")) / entry.slug / (Path(first.file).name if first else "model.safetensors")
        origin = f"{first.file} from {hub.page(first.hub)}" if first and first.hub else "the weights"
        beside = f", with {CONFIG} beside it" if entry.keys.layout == "transformers" else ""
        fix = f"Put {origin} at {place}{beside}" + ("." if weights else ", and add --weights WEIGHTS.")
        if first and first.hub:
            fix += ' On a machine with a network, "validator encoders NAME --download WEIGHTS" fills such a folder.'
        if first and first.hub and (entry.gated or reason.needs_access):
            fix = f"Ask for access at {hub.page(first.hub)}, then set HF_TOKEN to a token of that account. Or: {fix}"
        raise InputError(entry.name, f"Its weights are not on this machine, and {reason}.", fix) from None


def _in_folder(entry: Entry, folder: Path, loose: bool) -> Path | None:
    names = _folder_names(entry)
    subfolders = [child for name in names for child in sorted(folder.iterdir()) if plain(child.name) == name]
    subfolders += [folder / item.hub for item in entry.weights if item.hub]
    for subfolder in filter(Path.is_dir, subfolders):
        if found := _chosen(entry, _weight_files(subfolder)):
            return found
        # Whoever filled this folder means its content to be used, so the hub's file must not quietly stand in.
        if any(child.name != CONFIG and not child.name.startswith(".") for child in subfolder.iterdir()):
            fix = f"Put the unpacked file directly in it, with a name that ends in {', '.join(SUFFIXES)}."
            raise InputError(subfolder, "It holds no weights file.", fix)
    if found := _chosen(entry, [file for file in _weight_files(folder) if plain(file.stem) in names]):
        return found
    if found := hub.cached(entry, folder) or hub.cached(entry, folder / "hub"):
        return found
    if not loose and plain(folder.resolve().name) not in names:
        return None
    others = {name for other in built_in_entries() if other.slug != entry.slug for name in _folder_names(other)}
    # RetCCL's best_ckpt.pth would load as the ImageNet ResNet-50, for which no hash is known that could tell.
    others |= {name for other in built_in_entries() for name in _file_names(other)} - _file_names(entry) - USUAL_NAMES
    another_tag = plain(entry.architecture.timm).partition(".")[0] + "."  # as in resnet50.tv_in1k.safetensors
    unclaimed = [file for file in _weight_files(folder) if plain(file.stem) not in others]
    return _chosen(entry, [file for file in unclaimed if another_tag not in plain(file.stem)])


def _folder_names(entry: Entry) -> list[str]:
    """Return what a folder or file of this encoder may be called: its name, its parent's, then its repositories'."""
    hubs = {item.hub for item in entry.weights if item.hub}
    parents = [other.slug for other in built_in_entries() if any(item.hub in hubs for item in other.weights)]
    repositories = [plain(item.hub) for item in entry.weights if item.hub]
    spellings = [name for repo in repositories for name in (repo.partition("/")[2], repo.replace("/", "--"))]
    untagged = [plain(entry.architecture.timm).partition(".")[0]] if entry.name.startswith("timm:") else []
    return [entry.slug, plain(entry.name), *parents, *spellings, *untagged]


def _file_names(entry: Entry) -> set[str]:
    return {plain(Path(item.file).stem) for item in entry.weights}


def _weight_files(folder: Path) -> list[Path]:
    # A dangling link stays in, to be refused by name; "._x" files are what macOS leaves on a USB drive.
    named = (file for file in sorted(folder.iterdir()) if file.suffix.lower() in SUFFIXES)
    return [file for file in named if not file.is_dir() and not file.name.startswith(".")]


def _chosen(entry: Entry, files: list[Path]) -> Path | None:
    for item in entry.weights:
        for file in files:
            if file.name.lower() == Path(item.file).name.lower():
                return file
    if len(files) > 1:
        cause = f"Any of {', '.join(file.name for file in files[:6])} could be the weights of {entry.name}."
        raise InputError(files[0].parent, cause, f'Give one file to --weights, or keep it alone in "{entry.slug}".')
    return files[0] if files else None


def file_kind(path: Path) -> Literal["safetensors", "torch"]:
    """Return the format by content, since files get renamed. Refuse what a failed download leaves behind."""
    start = read_start(path, 64)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(path, "It is a Git LFS pointer, not the weights.", 'Run "git lfs pull" in its repository.')
    if start[8:9] == b"{":
        try:
            with safe_open(path, "numpy"):
                return "safetensors"
        except SafetensorError as error:
            raise InputError(path, f"It is truncated or damaged ({error}).", COPY_AGAIN) from None
    if start.startswith(b"PK") and not zipfile.is_zipfile(path):
        raise InputError(path, "It is truncated: the end of the archive is missing.", COPY_AGAIN)
    if start.startswith((b"PK", b"\x80")):
        return "torch"
    if start.lstrip().startswith(b"<"):
        raise InputError(
            path, "It is a web page, not the weights.", "Sign in to the site and download the file itself."
        )
    cause = "It is neither a safetensors file nor a PyTorch checkpoint." if start else "It is empty."
    raise InputError(path, cause, COPY_AGAIN)


def configured_norm_eps(weights: Path) -> float | None:
    """Return the LayerNorm epsilon of the `transformers` configuration beside the weights: no tensor holds it."""
    path = weights.with_name(CONFIG)
    if not path.is_file():
        return None
    try:
        eps = json.loads(path.read_bytes()).get("layer_norm_eps")
        if eps is None or 0 < eps < 1:
            return eps
    except (OSError, ValueError, AttributeError, TypeError):
        pass
    raise InputError(path, "It is not a readable model configuration.", COPY_AGAIN)
