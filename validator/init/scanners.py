"""Which scanner a file is from, for `init`: that of its top folder, unless the folders are cases or a mere wrapping."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from validator.study.folders import Found
from validator.study.names import tidy
from validator.study.problems import counted

NO_SCANNER = ""
# A trial of a few slides may well have more scanners than slides, but hardly more than this.
USUAL_SCANNERS = 8

Folders = Mapping[str, Sequence[Found]]
"""The files by their top folder. Those in none are under `NO_SCANNER`."""


def folders_are_not_scanners(folders: Folders, devices: Mapping[Path, str]) -> bool:
    """Say whether the top folders are cases, many and small, or one folder wraps the scans of several devices."""
    filed = [files for name, files in folders.items() if name != NO_SCANNER]
    named = [Counter(filter(None, (devices.get(file.path) for file in files))) for files in filed]
    mixed = sum(len(found) > 1 and max(found.values()) < 2 / 3 * found.total() for found in named)
    like_cases = len(filed) > max(map(len, filed), default=0)
    return (like_cases or len(filed) == 1) and (2 * mixed > len(filed) or len(filed) > USUAL_SCANNERS)


def by_scanner(
    folders: Folders, devices: Mapping[Path, str], *, regroup: bool
) -> tuple[dict[str, list[Found]], list[str]]:
    """Return the files by scanner, and a note on each way in which that was not simply their folder."""
    scanners: dict[str, list[Found]] = defaultdict(list)
    filed = {name: files for name, files in folders.items() if name != NO_SCANNER}
    notes = []
    if regroup:
        by_device = len({devices.get(file.path) for files in filed.values() for file in files} - {None, ""}) > 1
        labels = Counter(label for name, files in filed.items() for label in {_label(file, name) for file in files})
        for name, files in filed.items():
            for file in files:
                label = _label(file, name) if 2 * labels[_label(file, name)] > len(filed) else NO_SCANNER
                scanner = devices.get(file.path, NO_SCANNER) if by_device else label
                scanners[scanner].append(replace(file, slide_id=name) if len(filed) > 1 else file)
        way = "the device that they name" if by_device else "their names"
        seen = "Each top folder was taken for a slide" if len(filed) > 1 else "The one top folder is no scanner"
        notes.append(f"{seen}, and the files went to scanners by {way}.")
    else:
        scanners.update({name: list(files) for name, files in filed.items()})
        if len(filed) > max([1, *map(len, filed.values())]):
            notes.append("There are more top folders than files in any. Each was taken for a scanner; check that.")
    if unfiled := folders.get(NO_SCANNER):
        for file in unfiled:
            scanners[devices.get(file.path, NO_SCANNER)].append(file)
        notes.append(f"{counted(len(unfiled), 'file')} lay in no scanner's folder, and went by the device they name.")
    return dict(scanners), notes


def _label(file: Found, top: str) -> str:
    """Return the first name below the top folder, less that folder's own."""
    parts = [tidy(part) for part in file.path.parent.parts]
    below = parts[len(parts) - parts[::-1].index(top) :]
    return (below[0] if below else file.slide_id).replace(top, "").strip("-_.,; ")
