"""Files that are present twice. A copy agrees with itself, so it would flatter any scanner."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from validator.errors import Problem, ScanError
from validator.features import Bag
from validator.files import sha256_file
from validator.results.verdict import Flag
from validator.slides import slide_files
from validator.study import Scan, Study

SAMPLE_BYTES = 1 << 16


def identical_scans(slides: Sequence[Scan], bags: Mapping[Scan, Bag | ScanError]) -> list[list[Scan]]:
    """Return each group of scans with the same content. A slide is read whole only if cheaper tests cannot tell."""
    files = cache(slide_files)
    groups = [list(slides)]
    for trait in (os.path.getsize, _middle_digest, sha256_file):
        same = _of_every_file(trait, files)
        groups = [part for group in groups for part in _alike(group, same)]
    digests = {scan: bag.sha256 for scan, bag in bags.items() if isinstance(bag, Bag)}
    return groups + _alike(digests, digests.get)


def _of_every_file(
    trait: Callable[[Path], int | str], files: Callable[[Path], list[Path]]
) -> Callable[[Scan], Hashable]:
    def of_scan(scan: Scan) -> Hashable:
        try:
            return tuple(sorted(map(trait, files(scan.path))))
        except OSError:
            return scan  # Like no other. Extraction meets the same fault, and excludes the scan by name.

    return of_scan


def _alike(scans: Iterable[Scan], trait: Callable[[Scan], Hashable]) -> list[list[Scan]]:
    groups: dict[Hashable, list[Scan]] = defaultdict(list)
    for scan in scans:
        groups[trait(scan)].append(scan)
    return [group for group in groups.values() if len(group) > 1]


def _middle_digest(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return hashlib.sha256(file.read(SAMPLE_BYTES)).hexdigest()


def copy_flags(study: Study, groups: list[list[Scan]]) -> Iterator[Flag]:
    """No finding settles a copy across scanners: one of the two did not make that scan."""
    across: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for group in groups:
        site = [scan for scan in group if scan.scanner]
        scanners = tuple(name for name in study.scanners if any(scan.scanner == name for scan in site))
        cases = tuple(sorted({scan.slide_id for scan in site}))
        if len(scanners) > 1:
            across[scanners].update(cases)
        elif len(cases) > 1:
            finding = next(filter(None, map(study.config.findings.get, cases)), None)
            description = "One file is present under more than one id."
            yield Flag(kind="duplicate", scanners=scanners, cases=cases, description=description, finding=finding)
    for scanners, copied in across.items():
        description = "The same file is present under more than one scanner."
        yield Flag(kind="duplicate", scanners=scanners, cases=tuple(sorted(copied)), description=description)


def training_copies(groups: list[list[Scan]]) -> Iterator[Problem]:
    for group in groups:
        training = [scan for scan in group if not scan.scanner]
        site = [scan for scan in group if scan.scanner]
        if training and site:
            cause = f"This training file is a copy of {site[0].path}, so heads would be judged on what they learned."
            yield Problem(str(training[0].path), None, cause, "Take it out of the training cohort.", "error")
        elif training:
            cause = f"This training file is a copy of {training[0].path}."
            yield Problem(str(training[1].path), None, cause, "Remove one of the two.", "warning")
