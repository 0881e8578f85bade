"""Which parts a data folder has, and which kind of input a run takes from it."""

from dataclasses import dataclass
from pathlib import Path

from validator.errors import InputError
from validator.profile import METRICS, Profile
from validator.study.folders import entries
from validator.study.model import Kind
from validator.study.problems import Problems, listed

TABLE = (".csv", ".tsv", ".xlsx")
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
            fix = "Give the study's folder with --data. In a container, mount it: -v FOLDER:/data:ro."
            raise InputError(root, "It is not a folder." if root.exists() else "There is no such folder.", fix)
        return cls(root, tuple(entries(root)))

    def folder(self, name: str) -> Path | None:
        return self._only([path for path in self.children if path.name.lower() == name and not path.is_file()])

    def file(self, name: str, suffixes: tuple[str, ...] = TABLE) -> Path | None:
        named = [path for path in self.children if path.name.lower().startswith(f"{name}.") and not path.is_dir()]
        found = self._only([path for path in named if path.name.lower().removeprefix(name) in suffixes])
        misnamed = [path for path in named if path.suffix.lower() not in _LEFTOVER]
        if misnamed and not found:
            fix = f"Save it as {' or '.join(name + suffix for suffix in suffixes)}, or move it out of the folder."
            raise InputError(misnamed[0], "A file with this extension is not read.", fix)
        return found

    def _only(self, paths: list[Path]) -> Path | None:
        if len(paths) > 1:
            cause = f"It holds {listed(path.name for path in paths)}, and only one of them can be used."
            raise InputError(self.root, cause, "Keep the one that is current.")
        return paths[0] if paths else None


def choose_input(layout: Layout, stated: Kind | None, profile: Profile, problems: Problems) -> tuple[str, Path]:
    """Return "slides", "features", "manifest" or "scores", and its path. What is passed over is said."""
    manifest = layout.file("manifest")
    files = {"manifest": manifest} if manifest else {name: layout.folder(name) for name in ("slides", "features")}
    present = {name: path for name, path in (files | {"scores": layout.file("scores")}).items() if path}
    if not present:
        fix = 'Arrange the slides as slides/<scanner>/<id>.<ext>, or draft a manifest with "validator init".'
        raise InputError(layout.root, "It holds no slides/, features/, manifest.csv or scores.csv.", fix)

    if stated:
        choices = [name for name in present if name == stated or (name == "manifest" and stated != "scores")]
        why = f'study.yaml says "input: {stated}"'
    elif all(METRICS[name].family == "prediction" for name in profile.criteria):
        choices = ["scores"] if "scores" in present and not profile.tasks else list(present)
        why = f'the profile "{profile.name}" judges scores'
    else:
        choices = [name for name in present if name != "scores"] or ["scores"]
        why = f'the profile "{profile.name}" judges embeddings'
    if not choices:
        raise InputError(layout.root, f"It holds no {stated}, but {why}.", 'Add them, or correct "input".')
    if len(choices) > 1:
        cause = f"It holds {listed(present[name].name for name in choices)}, and a run takes one kind of input."
        raise InputError(layout.root, cause, 'Choose in study.yaml with "input: slides", "features" or "scores".')
    for name, path in present.items():
        if name != choices[0]:
            problems.warn(path, f"It is not used, because {why}.", 'To use it, set "input" in study.yaml.')
    return choices[0], present[choices[0]]
