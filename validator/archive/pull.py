"""`pull`: search, choose, and bring each scan into the data folder whole or not at all."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from validator.archive.choose import Item, for_controls, for_study, sorted_into_scanners
from validator.archive.client import Access, Archive, Refused
from validator.archive.scanners import Scanners
from validator.archive.search import Finder, Stored, as_file_name
from validator.errors import InputError
from validator.register.chain import FOLDER, PRIVATE
from validator.register.store import Register
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress
from validator.slides.formats import SLIDE_SUFFIXES
from validator.slides.formats.dicom import instance_uid
from validator.study import StudyConfig, read_config
from validator.study.folders import FEATURE_SUFFIXES, Layout, entries, slide_id_of
from validator.study.model import Selected
from validator.study.names import check_name, tidy
from validator.study.pseudonyms import Pseudonyms
from validator.study.selection import read_selection

UNFINISHED = ".pull"


def pull(
    access: Access,
    data: Path,
    out: Path,
    controls: Sequence[str] | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = SILENT,
) -> list[Item]:
    """Fetch the slides of selection.csv, or else the controls: those given, and those that the folder has."""
    archive, layout, config = Archive(access, progress), Layout.of(data), read_config(data)
    table = layout.file("selection") if controls is None else None
    listed = read_selection(table) if table else {}
    selection = _by_file_name(listed, table or data, progress)
    ids = {as_file_name(name): name for name in listed or _control_ids(data, config, controls or ())}
    register = Register(out)
    scanners = Scanners(config, register)
    for name in (*ids, *scanners.declared):
        check_name(name, "name", table or data, names_a_file=True)
    if not (out / FOLDER).is_dir():
        progress.note(f"{out} has no register, so no recorded change of a scanner is known. Name it with --out.")
    if selection and layout.file("manifest"):
        progress.note("The folder has a manifest, so a run reads only the scans that it lists.")

    finder, found = Finder(archive), {}
    with progress.stage("Searching", len(ids), "slides") as advance:
        for slide_id, in_archive in ids.items():
            found[slide_id] = finder.scans(in_archive)
            advance(1)
    items = sorted_into_scanners(found, scanners)
    items = for_study(items, selection, scanners) if selection else for_controls(items, list(ids), scanners)
    held = {file.name: file.parent for file in data.glob("controls/*/*/*/*.dcm")} if not selection else {}
    items = [_against_folder(item, data, held) for item in items]
    if selection:
        items = [_still_in_folder(item, data) for item in items]
    if dry_run:
        return items
    _remember(register, [*ids, *(one.patient for one in listed.values())], items)
    return _fetch_all(archive, items, data, progress)


def _by_file_name(listed: dict[str, Selected], source: Path, progress: Progress) -> dict[str, Selected]:
    selection: dict[str, Selected] = {}
    for slide_id, one in listed.items():
        name = as_file_name(slide_id)
        if name in selection:
            raise InputError(source, f'Two of its ids would both be stored as "{name}".', "Keep one of the two rows.")
        selection[name] = replace(one, patient=name) if one.patient == slide_id else one
    if selection.keys() != listed.keys():
        progress.note('An id with "/" is stored with "-". Write it so in your tables; it is still found.')
    return selection


def _remember(register: Register, ids: Iterable[str], items: Sequence[Item]) -> None:
    """An event's reason may name a slide before any run has read its id."""
    register.require_secret()
    names = Pseudonyms(register.out / PRIVATE, (), ids)
    for scan in filter(None, (item.scan for item in items)):
        names.learn((scan.container, scan.accession, scan.patient))
    names.remember()


def _control_ids(data: Path, config: StudyConfig, given: Sequence[str]) -> list[str]:
    suffixes = SLIDE_SUFFIXES + FEATURE_SUFFIXES
    scans = [path for path in data.glob("controls/*/*/[!.@]*") if path.is_dir() or path.name.lower().endswith(suffixes)]
    replacements = [event.by for event in config.events if event.by]
    ids = sorted({*map(tidy, given), *(slide_id_of(path.name) for path in scans), *replacements})
    if not ids:
        fix = 'List the slides in selection.csv, under the heading slide_id, or name each control with "--control ID".'
        raise InputError(data, "Nothing says which slides to fetch.", fix)
    return ids


def _against_folder(item: Item, data: Path, held: dict[str, Path]) -> Item:
    """Nothing in the data folder is replaced. A control's scan stays in the visit that `held` has it in."""
    if not item.scan or not item.folder:
        return item
    if not item.scan.fully_listed:
        return item.left("failed", "The archive lists only some of the series' files. Raise its limit on results.")
    folder = next((held[name] for name in item.scan.files if name in held), data / item.folder)
    there = {path.name for path in entries(folder)} if folder.is_dir() else set()
    exported = any(folder.with_name(folder.name + suffix).exists() for suffix in SLIDE_SUFFIXES)
    if exported or not there <= item.scan.files:
        return item.left("ambiguous", f"{item.folder} is already another scan. Move that away to take this one.")
    return replace(item, folder=folder.relative_to(data), outcome="present" if there == item.scan.files else "found")


def _still_in_folder(item: Item, data: Path) -> Item:
    """A scan that an earlier pull took may no longer count, as after a service."""
    folder = Path("slides", str(item.scanner), item.slide_id)
    if item.outcome == "passed_over" and item.scan and any((data / folder / name).exists() for name in item.scan.files):
        return item.left("ambiguous", f"{item.note} Yet it is in {folder}, where a run would read it. Move it away.")
    return item


def _fetch_all(archive: Archive, items: list[Item], data: Path, progress: Progress) -> list[Item]:
    # A visit that lacked some of its controls would be charted as it is, so its scans arrive together.
    batches: dict[Path, list[Item]] = defaultdict(list)
    for item in items:
        if item.outcome == "found" and item.folder:
            batches[item.folder.parent if item.folder.parts[0] == "controls" else item.folder].append(item)
    total = sum(len(item.scan.levels) for item in items if item.outcome == "found" and item.scan)
    done: dict[Item, Item] = {}
    try:
        with FileLock(data / UNFINISHED / "lock", timeout=0), progress.stage("Fetching", total, "files") as advance:
            for batch in batches.values():
                try:
                    _fetch(archive, batch, data, advance)
                    done |= {item: replace(item, outcome="fetched") for item in batch}
                except Refused as error:
                    done |= {item: item.left("failed", f"The archive did not give it. {error.cause}") for item in batch}
            if all(item.outcome == "fetched" for item in done.values()):
                shutil.rmtree(data / UNFINISHED)
    except Timeout:
        raise InputError(data, "Another pull is writing to it.", "Wait until that one has ended.") from None
    return [done.get(item, item) for item in items]


def _fetch(archive: Archive, batch: Sequence[Item], data: Path, advance: Callable[[int], None]) -> None:
    moves = {}
    for item in batch:
        assert item.scan
        assert item.folder
        staged, final = data / UNFINISHED / item.folder / item.scan.series, data / item.folder
        staged.mkdir(parents=True, exist_ok=True)
        for file in entries(final) if final.is_dir() else ():  # the series has grown, or a file was deleted
            file.replace(staged / file.name)
        _download(archive, item.scan, staged, advance)
        moves[staged] = final
    for staged, final in moves.items():
        shutil.rmtree(final, ignore_errors=True)  # at most a file browser's clutter is left in it
        final.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(final)


def _download(archive: Archive, scan: Stored, folder: Path, advance: Callable[[int], None]) -> None:
    for leftover in [file for file in folder.iterdir() if file.name not in scan.files]:
        leftover.unlink()
    for level in scan.levels:
        path = folder / f"{level}.dcm"
        if not path.exists():
            with written_whole(path) as scratch:
                archive.save(scan.study, scan.series, level, scratch)
                if instance_uid(scratch) != level:
                    raise Refused(archive.url, "It sent another file than the one asked for.", "Check its log.")
        advance(1)
