"""What a data folder holds: its parts, its slides or feature files by id, and a word on everything else."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from validator.errors import InputError
from validator.profile import METRICS, Profile
from validator.runtime.files import read_start
from validator.slides.formats import SLIDE_SUFFIXES, data_folders, lost_file
from validator.slides.formats.dicom import Series, group_series, is_dicom
from validator.study.model import FileKind, Kind, Scan
from validator.study.names import check_name, tidy
from validator.study.problems import MAX_CASES, MAX_SCANNERS, Problems, refuse_over
from validator.wording import counted, quoted

FEATURE_SUFFIXES = (".h5", ".hdf5", ".pt", ".pth")
_CLUTTER = re.compile(
    r"\._.*|~\$.*|\.~lock\..*|\.ds_store|\.git.*|\.keep|\.trash.*|\.spotlight.*|\.fseventsd|\.snapshots?|\.appledouble"
    r"|(eh)?thumbs\.db|desktop\.ini|dicomdir|__macosx|@eadir|#recycle|\$recycle\.bin|system volume information"
    r"|lost\+found|icon\r|.*:zone\.identifier",
    re.IGNORECASE,
)

# What TRIDENT, CLAM and STAMP leave beside their features, by its path in a scanner's folder.
_BY_PRODUCT = re.compile(
    r"(.*/)?((contours|contours_geojson|thumbnails|visualization|masks|stitches|patches|wsi_states|runs)(/.*)?"
    r"|_(config|logs)_[^/]*|process_list[^/]*\.csv|summary\.md|[^/]*\.(jpg|png|log))"
)

_TABLE = (".csv", ".tsv", ".xlsx")
_OWN_TABLES = ("manifest", "scores", "routine", "selection")
YAML = (".yaml", ".yml")
_LEFTOVER = (".bak", ".old", ".orig", ".zip", ".md", ".log")


@dataclass(frozen=True)
class Layout:
    """The parts of a folder, under any case of their names."""

    root: Path
    children: tuple[Path, ...]

    @classmethod
    def of(cls, root: Path) -> "Layout":
        if not root.is_dir():
            fix = "Give the study's folder with --data. In a container, mount it: -v /path/to/study:/data:ro."
            raise InputError(root, "It is not a folder." if root.exists() else "There is no such folder.", fix)
        return cls(root, tuple(entries(root)))

    def folder(self, name: str) -> Path | None:
        return self._only([path for path in self.children if path.name.lower() == name and not path.is_file()])

    def file(self, name: str, suffixes: tuple[str, ...] = _TABLE) -> Path | None:
        named = [path for path in self.children if path.name.lower().startswith(f"{name}.") and not path.is_dir()]
        found = self._only([path for path in named if path.name.lower().removeprefix(name) in suffixes])
        if not found and suffixes == _TABLE:  # Excel's "Unicode Text". Beside a table it would be someone's notes.
            found = self._only([path for path in named if path.name.lower() == f"{name}.txt"])
        misnamed = [path for path in named if path.suffix.lower() not in _LEFTOVER]
        if misnamed and not found:
            fix = f"Save it as {' or '.join(name + suffix for suffix in suffixes)}, or move it out of the folder."
            raise InputError(misnamed[0], "A file with this extension is not read.", fix)
        return found

    def tables(self) -> list[Path]:
        """Return every file that looks like a table, apart from those whose names give them a part."""
        files = [path for path in self.children if path.is_file() and path.stem.lower() not in _OWN_TABLES]
        return [path for path in files if path.suffix.lower() in (*_TABLE, ".xls", ".ods") or _has_tabs(path)]

    def _only(self, paths: list[Path]) -> Path | None:
        if len(paths) > 1:
            cause = f"It holds {quoted(path.name for path in paths)}, and only one of them can be used."
            raise InputError(self.root, cause, "Keep the one that is current.")
        return paths[0] if paths else None


def _has_tabs(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and os.access(path, os.R_OK) and read_start(path, 4096).count(b"\t") > 2


def choose_input(
    layout: Layout, scores: Path | None, stated: Sequence[Kind], profile: Profile, problems: Problems
) -> tuple[str, Path]:
    """Return "slides", "features", "manifest" or "scores", and its path. What is passed over is said.

    Where scores are `stated` beside scans, it is the scans that are returned.
    """
    manifest = layout.file("manifest")
    files = {"manifest": manifest} if manifest else {name: layout.folder(name) for name in ("slides", "features")}
    present = {name: path for name, path in (files | {"scores": scores}).items() if path}
    if not present:
        fix = 'Arrange the slides as slides/<scanner>/<id>.<ext>, or draft a manifest with "validator init".'
        raise InputError(layout.root, "It holds no slides/, features/, manifest.csv or scores.csv.", fix)

    if stated:
        choices = [name for name in present if name == stated[0] or (name == "manifest" and stated[0] != "scores")]
        why = f"study.yaml says {_input_line(*stated)}"
    elif all(METRICS[name].family == "prediction" for name in profile.criteria):
        choices = ["scores"] if "scores" in present and not profile.tasks else list(present)
        why = f'the profile "{profile.name}" judges scores'
    else:
        choices = [name for name in present if name != "scores"] or ["scores"]
        why = f'the profile "{profile.name}" judges embeddings'
    if not choices:
        raise InputError(layout.root, f"It holds no {stated[0]}, but {why}.", 'Add them, or correct "input".')
    if len(choices) > 1:
        cause = f"It holds {quoted(present[name].name for name in choices)}, and nothing says which to use."
        fix = 'Choose in study.yaml with "input: slides", "features" or "scores".'
        raise InputError(layout.root, cause, f"{fix} {_both(present, choices[0])}" if "scores" in present else fix)
    for name, path in present.items():
        if name not in (choices[0], *stated):
            scans = choices[0] if name == "scores" else name
            both = f" {_both(present, scans)}" if "scores" in (name, choices[0]) else ""
            problems.warn(path, f"It is not used, because {why}.{both}", 'To use it, set "input" in study.yaml.')
    return choices[0], present[choices[0]]


def _input_line(*kinds: str) -> str:
    return f'"input: {kinds[0]}"' if len(kinds) == 1 else f'"input: [{", ".join(kinds)}]"'


def _both(present: dict[str, Path], scans: str) -> str:
    if scans == "manifest":
        listed = present[scans].read_bytes().lower()
        scans = "features" if any(suffix.encode() in listed for suffix in FEATURE_SUFFIXES) else "slides"
    return f"To judge the scores and examine the {scans} too, write {_input_line(scans, 'scores')} in study.yaml."


@dataclass(frozen=True)
class Found:
    slide_id: str
    path: Path


def slide_id_of(file_name: str) -> str:
    """Return the name without the extension of a slide or feature file. Other dots belong to the id."""
    suffix = next((end for end in SLIDE_SUFFIXES + FEATURE_SUFFIXES if file_name.lower().endswith(end)), "")
    return tidy(file_name[: len(file_name) - len(suffix)])


def entries(folder: Path) -> list[Path]:
    """Return what is in the folder, sorted, without the clutter of operating systems."""
    try:
        found = sorted(path for path in folder.iterdir() if not _CLUTTER.fullmatch(path.name))
        if found:
            found[0].lstat()  # A folder can be listable and yet closed.
    except OSError as error:
        fix = "Check the path, and that the user who runs this may read it."
        raise InputError(folder, f"The folder cannot be read: {error.strerror}.", fix) from None
    return found


def find_files(
    folder: Path,
    kind: FileKind,
    problems: Problems,
    scanner: str | None = None,
    *,
    skipped: Iterable[Path] = (),
    scanners: int = 1,
) -> list[Found]:
    """Return the scans at any depth of a folder that serves up to `scanners`. Two of them may have one id."""
    found: list[Found] = []
    others: list[Path] = []
    for item in _walk(folder, kind, problems, visited={path.resolve() for path in skipped}, top=True):
        if isinstance(item, Found):
            found.append(item)
            # CLAM writes each slide three times.
            refuse_over(MAX_CASES, len(found) // scanners // (3 if kind == "features" else 1), "cases", folder)
        elif kind == "slides" or not _BY_PRODUCT.fullmatch(item.relative_to(folder).as_posix()):
            others.append(item)
    if kind == "features":
        found = _without_other_steps(found, folder, problems, scanner)
    if others:
        names = quoted(_printable(path.relative_to(folder)) for path in others)
        what = "a slide" if kind == "slides" else "a feature file (.h5 or .pt)"
        cause = f"Not read, as hidden, empty or not {what}: {names}."
        problems.warn(folder, cause, "If one of them is a scan, convert it or name it in manifest.csv.", scanner)
    return found


def _without_other_steps(found: list[Found], folder: Path, problems: Problems, scanner: str | None) -> list[Found]:
    """A job's folder also holds the tiles' coordinates, and may hold a vector for each slide made from the tiles'."""
    from validator.features.layouts import holds_only_coordinates

    named = [one for one in found if one.path.parent.name == "patches" or one.slide_id.endswith("_patches")]
    patched = {one for one in named if holds_only_coordinates(one.path)}
    kept = [one for one in found if one not in patched]
    if lacking := sorted({one.slide_id.removesuffix("_patches") for one in patched} - {one.slide_id for one in kept}):
        cause = f"There are coordinates but no features for {counted(len(lacking), 'slide')}: {quoted(lacking)}."
        problems.warn(folder, cause, "Extract their features, if they belong to the study.", scanner)
    pooled = {one for one in kept if one.path.parent.name.startswith("slide_features_")}
    if 0 < len(pooled) < len(kept):
        cause = "It holds features of tiles and of whole slides, and those of tiles are used."
        problems.warn(folder, cause, "To use the others, give only their folder slide_features_<encoder>.", scanner)
        return [one for one in kept if one not in pooled]
    return kept


def _printable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def _walk(folder: Path, kind: FileKind, problems: Problems, visited: set[Path], top: bool) -> Iterator[Found | Path]:
    """Yield each scan, and the bare path of whatever else is there."""
    visited.add(folder.resolve())
    children = entries(folder)
    if not children and not top:
        yield folder
    suffixes = SLIDE_SUFFIXES if kind == "slides" else FEATURE_SUFFIXES
    parts_of_slides = data_folders(children)
    dicom, alone = [], not top
    for path in children:
        if (top or path.is_dir()) and Path(os.path.realpath(path)) in visited:
            continue
        if path.name.startswith("."):
            yield path
        elif path.is_dir():
            if path in parts_of_slides:
                continue
            with problems.collecting():
                if kind == "slides" and (lost := lost_file(path, entries(path))):
                    yield Found(tidy(path.name), lost)
                else:
                    yield from _walk(path, kind, problems, visited, top=False)
        elif kind == "slides" and is_dicom(path):
            dicom.append(path)
        elif path.name.lower().endswith(suffixes):
            alone = False
            yield Found(slide_id_of(path.name), path)
        else:
            yield path
    if dicom:
        yield from _dicom_slides(folder, dicom, alone)


def _dicom_slides(folder: Path, files: list[Path], alone: bool) -> Iterator[Found | Path]:
    series, unreadable = group_series(files)
    if any(one.is_scan for one in series):
        yield from (file for one in series if not one.is_scan for file in one.files)
        series = [one for one in series if one.is_scan]
    if alone and len(series) <= 1:
        yield Found(tidy(folder.name), (series[0] if series else Series(tuple(files), "")).path)
        yield from unreadable if series else ()
    else:
        yield from (Found(tidy(one.name), one.path) for one in series)
        yield from (Found(slide_id_of(file.name), file) for file in unreadable)


def read_folder(folder: Path, kind: FileKind, scanner: str | None, problems: Problems) -> list[Scan]:
    """Return one scan per id. Which of two scans of a slide counts is for the laboratory to say."""
    paths: dict[str, list[Path]] = defaultdict(list)
    for found in find_files(folder, kind, problems, scanner):
        with problems.collecting(scanner):
            check_name(str(found.path.relative_to(folder))[-40:], "name", found.path, names_a_file=False)
            paths[check_name(found.slide_id, "id", found.path, names_a_file=True)].append(found.path)
    refuse_over(MAX_CASES, len(paths), "cases", folder)
    twins = [key for key, files in paths.items() if sorted(file.suffix for file in files) == [".h5", ".pt"]]
    for slide_id in twins:
        paths[slide_id] = [file for file in paths[slide_id] if file.suffix == ".h5"]
    if twins:
        cause = f"There is both an .h5 and a .pt file for {counted(len(twins), 'slide')}, and the .h5 is used."
        problems.warn(folder, cause, "Nothing, if they hold the same features, as CLAM's do.", scanner)
    repeated = {slide_id: files for slide_id, files in paths.items() if len(files) > 1}
    sets = sorted({file.parent.relative_to(folder) for files in repeated.values() for file in files})
    if kind == "features" and len(repeated) > 1 and len(sets) > 1:
        cause = f"There are several sets of features for {counted(len(repeated), 'slide')}, in {quoted(sets)}."
        problems.error(folder, cause, "Keep the set under test, or list its files in manifest.csv.", scanner)
    else:
        for slide_id, files in repeated.items():
            names = quoted(file.relative_to(folder) for file in files)
            cause = f'There are {len(files)} scans with the id "{slide_id}": {names}.'
            fix = (
                'Keep one. If they are different slides, give each an id in manifest.csv ("validator init" drafts it).'
            )
            problems.error(files[1], cause, fix, scanner)
    if not paths:
        what = "slide" if kind == "slides" else "feature file"
        problems.error(folder, f"It holds no {what}.", "Put the files into it, or remove the folder.", scanner)
    return [Scan(slide_id, scanner, files[0]) for slide_id, files in paths.items()]


def _scanner_folders(parent: Path, problems: Problems) -> dict[str, Path]:
    """Return the folder of each scanner, by its name."""
    folders: dict[str, Path] = {}
    loose = []
    for path in entries(parent):
        if path.name.startswith(".") or not (path.is_dir() or (path.is_symlink() and not path.suffix)):
            loose.append(_printable(Path(path.name)))
            continue
        with problems.collecting():
            name = check_name(tidy(path.name), "scanner name", path, names_a_file=True)
            if folders.setdefault(name, path) != path:
                raise InputError(path, f'Another folder is also called "{name}".', "Join the two, or rename one.")
    refuse_over(MAX_SCANNERS, len(folders), "scanners", parent)
    fix = f'Arrange the files as {parent.name}/<scanner>/<id>.<ext>, or draft a manifest with "validator init".'
    if not folders:
        raise InputError(parent, "It holds no folder for a scanner.", fix)
    if loose:
        problems.warn(parent, f"Not read, as hidden or in no scanner's folder: {quoted(loose)}.", fix)
    return folders


def read_scanners(parent: Path, kind: FileKind, problems: Problems) -> list[Scan]:
    scans: list[Scan] = []
    slide_ids: set[str] = set()
    for scanner, folder in _scanner_folders(parent, problems).items():
        with problems.collecting(scanner):
            scans += read_folder(folder, kind, scanner, problems)
        slide_ids.update(scan.slide_id for scan in scans)
        refuse_over(MAX_CASES, len(slide_ids), "cases", parent)
    return scans
