"""`threshold` in study.yaml: the score from which the deployed model calls a case positive."""

from math import isclose
from pathlib import Path

from validator.errors import InputError
from validator.profile import LoadedProfile, Profile
from validator.profile.load import amended
from validator.study.config import config_from
from validator.study.folders import YAML, Layout
from validator.study.problems import Problems
from validator.study.tables import column_key

EVERY_TASK = ""


def with_declared_threshold(loaded: LoadedProfile, root: Path) -> LoadedProfile:
    """Return the profile as if it stated the threshold. The folder's other faults are told when it is read."""
    path, others = None, Problems()
    with others.collecting():
        path = Layout.of(root).file("study", YAML)
    declared = config_from(path, others).threshold
    if path is None or declared is None:
        return loaded
    place, profile = f"{path}, threshold", loaded.profile
    low, high = profile.scores.range
    written = declared if isinstance(declared, dict) else {EVERY_TASK: declared}
    if not all(low < value < high for value in written.values()):
        fix = "Write it on the scale of the scores, which the profile gives as scores.range."
        raise InputError(place, f"It must lie between {low:g} and {high:g}.", fix)
    by_task = _by_task(written, profile)
    for name, value in by_task.items():
        stated = profile.scores.threshold_of(name)
        if stated is None and loaded.states_threshold(name):
            stated = low + profile.tasks[name].threshold * (high - low)
        if stated is not None and not isclose(stated, value):
            cause = f'It is {value:g}, and the profile "{profile.name}" states {stated:g}.'
            raise InputError(place, cause, "State the deployed threshold in one of the two only.")
    if profile.tasks:
        tasks = {name: {"threshold": (value - low) / (high - low)} for name, value in by_task.items()}
        return amended(loaded, {"tasks": tasks}, path)
    if any(not isclose(value, (low + high) / 2) for value in by_task.values()):
        loaded = amended(loaded, {"scores": {"threshold": declared}}, path)
    return loaded.stating(by_task)


def _by_task(written: dict[str, float], profile: Profile) -> dict[str, float]:
    """A name that the profile lacks is passed over, since one study.yaml may serve several profiles."""
    if not profile.tasks:
        return written
    by_key = {column_key(name): value for name, value in written.items()}
    values = {
        name: by_key.get(column_key(name), written.get(EVERY_TASK))
        for name, task in profile.tasks.items()
        if task.kind == "classes" and len(task.classes) == 2
    }
    return {name: value for name, value in values.items() if value is not None}
