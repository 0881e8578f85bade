"""`pull`: search, choose, and bring each scan into the data folder whole or not at all."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from validator.archive.choose import Item, for_controls, for_study, sorted_into_scanners
from validator.archive.client import Access, Archive, Refused
from validator.archive.scanners import Scanners
from validator.archive.search import Finder, Stored
from validator.errors import InputError
from validator.register.store import Register
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress
from validator.slides.formats import SLIDE_SUFFIXES
from validator.slides.formats.dicom import instance_uid
from validator.study import StudyConfig, read_config
from validator.study.folders import FEATURE_SUFFIXES, Layout, entries, slide_id_of
from validator.study.names import check_name, tidy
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
    selection = read_selection(table) if table else {}
    ids = list(selection) or _control_ids(data, config, controls or ())
    scanners = Scanners(config, Register(out))
    for name in (*ids, *scanners.declared):
        check_name(name, "name", table or data, names_a_file=True)
    if not out.is_dir():
        progress.note(f"There is no folder {out}, so no recorded change of a scanner is known. Name it with --out.")
    if selection and layout.file("manifest"):
        progress.note("The folder has a manifest, so a run reads only the scans that it lists.")

    finder, found = Finder(archive), {}
    with progress.stage("Searching", len(ids), "slides") as advance:
        for slide_id in ids:
            found[slide_id] = finder.scans(slide_id)
            advance(1)
    items = sorted_into_scanners(found, scanners)
    items = for_study(items, selection, scanners) if selection else for_controls(items, ids, scanners)
    held = {file.name: file.parent for file in data.glob("controls/*/*/*/*.dcm")} if not selection else {}
    items = [_against_folder(item, data, held) for item in items]
    return items if dry_run else _fetch_all(archive, items, data, progress)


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
