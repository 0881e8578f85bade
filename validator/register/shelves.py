"""Where the sealed folders of an output folder lie. They are known by their content, whatever they are called."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from validator.register.chain import FOLDER, PRIVATE, content_of

SUMS = "SHA256SUMS"
_SEALED_FILES = {SUMS, f"{SUMS}.p7s", "report.html", "lock.json", "event.json"}
_NO_RECORDS = {FOLDER, PRIVATE, "cache", "heads"}
_DEPTH = 3  # as in reports/2026/the-report


def sealed_folders(out: Path) -> dict[str, list[Path]]:
    """Return them by the hash of their checksums, which is empty for one that has lost that file."""
    found = defaultdict(list)
    for folder in _walk(out, _DEPTH, top=True) if out.is_dir() else ():
        found[file_hash(folder, SUMS)].append(folder)
    return dict(found)


def _walk(folder: Path, depth: int, top: bool = False) -> Iterator[Path]:
    if not os.access(folder, os.R_OK | os.X_OK):
        return
    with os.scandir(folder) as listing:
        children = {child.name: child for child in listing if not child.name.startswith(".")}
    if not top and len(_SEALED_FILES & children.keys()) > 1:
        yield folder
        return
    another_output_folder = not top and (FOLDER in children or PRIVATE in children)
    if depth and not another_output_folder:
        for name in sorted(children.keys() - _NO_RECORDS):
            if children[name].is_dir():
                yield from _walk(folder / name, depth - 1)


def file_hash(folder: Path, name: str) -> str:
    """Return the SHA-256, or nothing where the file cannot be read."""
    try:
        return hashlib.sha256(content_of(folder, name)).hexdigest()
    except OSError:
        return ""


def listed_files(folder: Path) -> list[Path]:
    """Return the files of an intact record as it was sealed."""
    names = [line.split("  ", 1)[1] for line in content_of(folder, SUMS).decode("ascii").splitlines()]
    return [folder / name for name in (*names, SUMS, f"{SUMS}.p7s")]


def is_as_listed(folder: Path, signature: str) -> bool:
    """Tell whether each file has the hash that the checksums give it. `signature` hashes the one that was checked."""
    listed = (line.split("  ", 1) for line in content_of(folder, SUMS).decode("ascii").splitlines())
    return all(file_hash(folder, name) == digest for digest, name in (*listed, (signature, f"{SUMS}.p7s")))
