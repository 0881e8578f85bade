"""Proposes a scanner and a slide id for each file. What is not plain is left as a question."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from validator.slides import Metadata
from validator.study.folders import Found
from validator.study.names import difference, loose, tidy
from validator.wording import counted, listed

NO_SCANNER = ""
# A trial of a few slides may well have more scanners than slides, but hardly more than this.
USUAL_SCANNERS = 8

Folders = Mapping[str, Sequence[Found]]
"""The files by their top folder. Those in none are under `NO_SCANNER`."""

MOST_AFFIXES = 3
_GAP = r"[-_.,; ]+"
_CLOCK = r"(?:[01]\d|2[0-3])[-_.:h]?[0-5]\d(?:[-_.:m]?[0-5]\ds?)?"
_DAY = r"(?:20\d\d[-_.]?(?:0\d|1[0-2])[-_.]?[0-3]\d|[0-3]\d[-.][0-3]\d[-.]20\d\d)"
_MOMENT = rf"{_DAY}(?:[-_T ]*{_CLOCK}Z?)?"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# Each is tried on a whole folder, and kept only if more slides pair up with it than without.
_STAMPS = (
    re.compile(rf"{_GAP}(?:{_MOMENT}|{_UUID})(?![^\W_])"),
    re.compile(rf"^(?:{_MOMENT}|{_UUID}){_GAP}"),
    re.compile(rf"{_GAP}(?:[01]\d|2[0-3])[0-5]\d[0-5]\d$"),
)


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


@dataclass(frozen=True)
class Proposal:
    slide_id: str
    scanner: str
    path: Path
    name: str  # as the file has it
    question: str = ""


def propose(
    files: Mapping[str, Sequence[Found]],
    known_ids: Collection[str] = (),
    headers: Mapping[Path, Metadata] | None = None,
) -> list[Proposal]:
    """Return an id for each file of each scanner. `known_ids` are those of the labels, where there are any."""
    readings = {scanner: _readings(found) for scanner, found in files.items()}
    keys = {scanner: [set(map(loose, ids)) for ids in ways] for scanner, ways in readings.items()}
    possible = {scanner: set().union(*ways) for scanner, ways in keys.items()}
    proposals = []
    for scanner, found in files.items():
        others = [set(map(loose, known_ids)), *(possible[name] for name in files if name != scanner)]
        matches = [sum(len(way & other) for other in others) for way in keys[scanner]]
        ids = readings[scanner][matches.index(max(matches))]  # Of equals, the first changes the names least.
        proposals += [Proposal(key, scanner, file.path, file.slide_id) for key, file in zip(ids, found, strict=True)]
    proposals = _query_longer_names(_join_spellings(proposals, known_ids), len(files))
    proposals = _query_second_scans(_paired_by_barcode(proposals, headers or {}), headers or {})
    return sorted(proposals, key=lambda proposal: (proposal.slide_id, proposal.scanner, proposal.path))


def _readings(found: Sequence[Found]) -> list[tuple[str, ...]]:
    """Return the ways to read one scanner's names as ids, those that keep most of the name first."""
    names = tuple(file.slide_id for file in found)
    bases = [names, *(tuple(stamp.sub("", name) or name for name in names) for stamp in _STAMPS)]
    ways: dict[tuple[str, ...], None] = {}
    for base in dict.fromkeys(bases):
        for leading, trailing in product(range(MOST_AFFIXES + 1), repeat=2):
            ways[_without_affixes(_without_affixes(base, trailing, last=True), leading, last=False)] = None
    by_length = sorted(ways, key=lambda ids: -sum(map(len, ids)))
    folders = tuple(tidy(file.path.parent.name) for file in found)
    return [*by_length, folders] if len(set(folders)) > len(set(names)) else by_length


def _without_affixes(names: tuple[str, ...], count: int, *, last: bool) -> tuple[str, ...]:
    """Remove the first or last word where most of the names share it, `count` times."""
    pattern = re.compile(rf"(?<=[^-_.,; ]){_GAP}([^-_.,; ]+)$" if last else rf"^([^-_.,; ]+){_GAP}(?=[^-_.,; ])")
    for _ in range(count):
        words = [match[1].casefold() if (match := pattern.search(name)) else "" for name in names]
        ((usual, times),) = Counter(words).most_common(1)
        if not usual or 2 * times <= len(names):
            break
        names = tuple(pattern.sub("", name) if word == usual else name for name, word in zip(names, words, strict=True))
    return names


def _join_spellings(proposals: list[Proposal], known_ids: Collection[str]) -> list[Proposal]:
    """Give lookalikes one spelling. Only a different separator is taken for granted."""
    groups: dict[str, list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        groups[loose(proposal.slide_id)].append(proposal)
    joined = []
    for group in groups.values():
        scanners: dict[str, set[str]] = defaultdict(set)
        for proposal in group:
            scanners[proposal.slide_id].add(proposal.scanner)
        usual = max(scanners, key=lambda key: (key in known_ids, len(scanners[key]), len(key)))
        for proposal in group:
            own = proposal.slide_id
            # One scanner has both names, so they may well be two slides.
            side_by_side = any(proposal.scanner in found for key, found in scanners.items() if key != own)
            question = f"{difference(own, usual)} Are they one slide?"
            if own == usual:
                joined.append(proposal)
            elif side_by_side:
                joined.append(replace(proposal, question=question))
            else:
                plain = re.split(_GAP, own) == re.split(_GAP, usual)
                joined.append(replace(proposal, slide_id=usual, question="" if plain else question))
    return joined


def _query_longer_names(proposals: list[Proposal], scanners: int) -> list[Proposal]:
    """An unpaired name that extends another slide's id, as "0412 (2)" or "0412_rescan", may be that slide."""
    present: dict[str, set[str]] = defaultdict(set)
    for proposal in proposals:
        present[proposal.slide_id].add(proposal.scanner)
    queried = []
    for proposal in proposals:
        own = proposal.slide_id
        starts = [own[: gap.start()] for gap in re.finditer(r"[-_.,; (]+", own)]
        shorter = next((start for start in reversed(starts) if start in present), None)
        if shorter and len(present[own]) < max(scanners, 2) and not proposal.question:
            question = f'Is "{proposal.name}" a scan of the slide "{shorter}"? If not, give it an id of its own.'
            proposal = replace(proposal, slide_id=shorter, question=question)
        queried.append(proposal)
    return queried


def _paired_by_barcode(proposals: list[Proposal], headers: Mapping[Path, Metadata]) -> list[Proposal]:
    """Barcodes give the ids where names mostly fail. Otherwise they only place the files that names left alone."""
    barcodes = {path: re.sub(r"[/\\]", "-", one.barcode).lstrip(".") for path, one in headers.items() if one.barcode}
    by_barcode: dict[str, list[Proposal]] = defaultdict(list)
    scanners: dict[str, set[str]] = defaultdict(set)
    for proposal in proposals:
        scanners[proposal.slide_id].add(proposal.scanner)
        if proposal.path in barcodes:
            by_barcode[barcodes[proposal.path]].append(proposal)
    shared = [group for group in by_barcode.values() if len({one.scanner for one in group}) > 1]
    named_alike = [group for group in shared if len({one.slide_id for one in group}) < len(group)]
    names_fail = 2 * len(named_alike) < len(shared)
    paired = []
    for proposal in proposals:
        barcode = barcodes.get(proposal.path)
        if barcode and names_fail:
            proposal = replace(proposal, slide_id=barcode, question="")
        elif barcode and len(scanners[proposal.slide_id]) == 1:
            ids = sorted({one.slide_id for one in by_barcode[barcode]})
            already_paired = [slide_id for slide_id in ids if len(scanners[slide_id]) > 1]
            if len(ids) > 1 and len(already_paired) <= 1:  # More than one is a barcode that a case's slides share.
                proposal = replace(proposal, slide_id=(already_paired or ids)[0], question="")
        paired.append(proposal)
    return paired


def _query_second_scans(proposals: list[Proposal], headers: Mapping[Path, Metadata]) -> list[Proposal]:
    scans: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for proposal in proposals:
        scans[proposal.scanner, proposal.slide_id].append(proposal.path)
    queried = []
    for proposal in proposals:
        paths = scans[proposal.scanner, proposal.slide_id]
        if len(paths) > 1:
            days = [
                f"{path.name} on {headers[path].scanned}" for path in paths if path in headers and headers[path].scanned
            ]
            when = f" ({listed(days, 4)})" if days else ""
            seen = f'{len(paths)} files look like scans of "{proposal.slide_id}" on this scanner{when}.'
            proposal = replace(proposal, question=f"{seen} Keep one row, or give each slide its own id.")
        queried.append(proposal)
    return queried
