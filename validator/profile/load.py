"""Finding a profile by name or path, and resolving `extends`."""

from pathlib import Path
from typing import Any

import yaml

from validator.errors import InputError
from validator.profile.catalogue import METRICS
from validator.profile.model import Departure, LoadedProfile, Profile, Task
from validator.runtime.resources import bundled
from validator.yamlfile import checked, known_keys, read_yaml, suggestion

_PROSE = {"name", "version", "description", "origin", "rationale", "title"}
_FLOORS = {"min", "observed_min", "min_cases", "min_per_class", "rare_drop"}
_CEILINGS = {"max", "observed_max", "max_excluded"}

_FIRST_ON_SCORES = ("score_bias", "logit_bias", "lowess_mean_deviation")
_ADDED_ON_SCORES = {"threshold_bias", "large_change_rate", "net_change", "net_loss"}
_EXPLANATION = {"origin", "rationale"}
_FOR_KIND = {"classes": "scores-only", "quantity": "quantity"}
_A_QUANTITY = "Extend the profile \"quantity\" with tasks such as ki67: {kind: quantity, unit: '%', cutoffs: [5, 30]}."


def find_departures(base: Profile, profile: Profile) -> tuple[Departure, ...]:
    """A task's own criterion is held against the one that it replaces."""
    without_own: Any = {"tasks": {"__all__": {"criteria"}}}
    found = _differences((), *(one.model_dump(mode="json", exclude=without_own) for one in (base, profile)))
    for task, metric, own in profile.stated_criteria:
        if task:
            was = base.criteria.get(metric)
            found += _differences(("tasks", task, "criteria", metric), was and was.model_dump(), own.model_dump())
    return tuple(found)


def _differences(path: tuple[str, ...], was: Any, now: Any) -> list[Departure]:
    if isinstance(was, dict) and isinstance(now, dict):
        names_entries = path in {("tasks",), ("criteria",)}
        keys = [key for key in was | now if names_entries or key not in _PROSE]
        return [found for key in keys for found in _differences((*path, key), was.get(key), now.get(key))]
    if was == now:
        return []
    return [Departure(key=".".join(path), was=_shown(was), now=_shown(now), relaxation=_relaxes(path, was, now))]


def _relaxes(path: tuple[str, ...], was: Any, now: Any) -> bool:
    if was is None or path[-1] == "ordered":
        return False
    if now is None:
        return path[0] in {"criteria", "tasks"}
    if path[-1] in _FLOORS:
        return bool(now < was)
    if path[-1] in _CEILINGS:
        return bool(now > was)
    return path[-1] == "level" and now == "advisory"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        stated = {key: item for key, item in value.items() if key not in _PROSE and item not in (None, [])}
        idle = {"threshold", "classes"} if value.get("kind") == "quantity" else {"kind", "unit", "relative"}
        stated = {key: item for key, item in stated.items() if key not in idle}
        return ", ".join(f"{key} {_shown(item)}" for key, item in stated.items())
    if isinstance(value, list):
        return " / ".join(map(_shown, value)) or "none"
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


# What a profile that extends none inherits. The models' own defaults are those of release 1.0.0.
_ROOT = {"heads": {"tiles_per_step": 1024}}
# What the copy in a lock or a report states, whichever release wrote it.
_IN_EVERY_COPY = {"name", "version", "description", "tasks", "tiling", "heads", "scores", "registration", "cohort"}


def built_in_names() -> list[str]:
    return sorted(path.stem for path in bundled("profiles").glob("*.yaml"))


def load_profile(name_or_path: str | Path) -> LoadedProfile:
    """Return a built-in profile by name, or from its file a laboratory's own or the copy in a lock or a report."""
    return _load(str(name_or_path), Path(), ())


def judging_profile(name_or_path: str | Path) -> LoadedProfile:
    """Return a profile that is to judge a study. One for `qc` alone, or for others to extend, need not be as whole."""
    loaded, place = load_profile(name_or_path), str(name_or_path)
    profile = loaded.profile
    if not profile.quantity and loaded.base == "quantity":
        raise InputError(place, "It names no quantity, and sets no limit in a quantity's unit.", _A_QUANTITY)
    _refuse_idle_criteria(profile, place)
    only_quantities = {task.kind for task in profile.tasks.values()} == {"quantity"}
    if only_quantities and profile.scores.threshold is not None:
        raise InputError(f"{place}, scores.threshold", "A quantity has no threshold.", "Give it as the task's cutoffs.")
    for task, settings in profile.tasks.items():
        if settings.kind == "quantity":
            _refuse_no_limit_in_unit(profile, task, place)
        elif profile.predictions_decide and not profile.required_of(task):
            raise InputError(f"{place}, tasks.{task}", "No required criterion applies to it.", 'Give it "criteria".')
    return loaded


def _key_of(task: str | None, metric: str) -> str:
    return f"tasks.{task}.criteria.{metric}" if task else f"criteria.{metric}"


def _refuse_idle_criteria(profile: Profile, place: str) -> None:
    """A built-in criterion passes over the tasks that it cannot measure. One that the laboratory wrote must apply."""
    built_in = [one for name in _FOR_KIND.values() for one in load_profile(name).profile.criteria.values()]
    for task, metric, criterion in profile.stated_criteria:
        if not task and (criterion in built_in or METRICS[metric].family != "prediction"):
            continue
        tasks = [profile.tasks[task]] if task else list(profile.tasks.values()) or [Task()]
        measured = [one for one in tasks if one.has(metric)]
        if not measured:
            raise InputError(f"{place}, {_key_of(task, metric)}", *_why_idle(metric, tasks))
        units = {one.difference_unit for one in measured if task or metric not in one.criteria}
        if METRICS[metric].shown_as == "unit" and len(units) > 1:
            cause = "The tasks differ in unit, and this one limit would hold for them all."
            raise InputError(f"{place}, criteria.{metric}", cause, 'Give it under each task\'s own "criteria".')


def _why_idle(name: str, tasks: list[Task]) -> tuple[str, str]:
    metric = METRICS[name]
    if metric.family != "prediction":
        return "It judges the scans, and no task.", 'Give it under the profile\'s own "criteria".'
    if metric.of_grades:
        return "It is made for three or more ordered classes.", 'Add "ordered: true" to the task, or remove it.'
    if any(metric.suits(task.kind) for task in tasks):
        return "It needs a quantity's cut-offs, and there are none.", 'Give the task "cutoffs", or remove it.'
    if metric.suits("classes"):
        return "It is made for classes, not a quantity.", _A_QUANTITY
    return "It judges a quantity, and no task is one.", _A_QUANTITY


def _refuse_no_limit_in_unit(profile: Profile, task: str, place: str) -> None:
    quantity, criteria = profile.tasks[task], profile.criteria_of(task)
    in_unit = [name for name in profile.required_of(task) if METRICS[name].shown_as == "unit"]
    if not in_unit:
        cause = f"It requires no limit in the quantity's unit for {task}, and no built-in limit could suit every unit."
        fix = "Give cutoff_bias, limits_of_agreement or mean_difference a min and a max, with origin and rationale."
        raise InputError(f"{place}, criteria", cause, fix)
    for name in in_unit if quantity.unit == "%" and not quantity.relative else ():
        if min(map(abs, criteria[name].limits)) >= 100:
            cause = "No data could miss this limit: percentages differ by 100 points at most."
            key = _key_of(task if name in quantity.criteria else None, name)
            raise InputError(f"{place}, {key}", cause, "Write the limit in percentage points.")


def amended(loaded: LoadedProfile, changes: dict[str, Any], source: Path) -> LoadedProfile:
    """Return the profile with settings that `source` imposes. They count as departures like any other."""
    profile = checked(Profile, _merged(loaded.profile.model_dump(), changes), source)
    return _with_departures(profile, loaded.base).stating([*loaded.stated_thresholds, *_with_threshold(changes)])


def _with_threshold(values: dict[str, Any]) -> list[str]:
    return [name for name, task in (values.get("tasks") or {}).items() if task and task.get("threshold") is not None]


def profile_yaml(profile: Profile) -> str:
    """Return the profile with nothing left to inherit, as it is kept in a report folder."""
    return yaml.safe_dump(profile.model_dump(mode="json", exclude_none=True), sort_keys=False, allow_unicode=True)


def _built_in_name(name: str) -> str | None:
    spelling = name.strip().lower().replace("_", "-")
    return spelling if spelling in built_in_names() else None


def _load(name: str, folder: Path, children: tuple[Path, ...]) -> LoadedProfile:
    built_in = _built_in_name(name)
    path = bundled("profiles") / f"{built_in}.yaml" if built_in else folder / name
    if not path.is_file():
        names = built_in_names()
        fix = suggestion(name, names) or f"Give the path of a YAML file, or one of: {', '.join(names)}."
        raise InputError(children[-1] if children else "--profile", f'There is no profile "{name}".', fix)
    if path.resolve() in {child.resolve() for child in children}:
        raise InputError(path, "It extends itself, directly or through another profile.", 'Remove one "extends".')

    values = read_yaml(path)
    extends = values.pop("extends", None)
    if not built_in and not extends and values.keys() >= _IN_EVERY_COPY:
        return _copy(values, path)
    parent = _load(str(extends), path.parent, (*children, path)) if extends else None
    inherited = parent.profile.model_dump(exclude={"name", "version", "description"}) if parent else _ROOT
    if parent and not built_in:
        _add_criteria_of_new_kinds(values.get("tasks"), parent, inherited["criteria"])
        _keep_sense(values.get("criteria"), inherited["criteria"])
    _refuse_idle_removals(values, inherited, path)
    profile = checked(Profile, _merged(inherited, values), path)
    if built_in:
        return LoadedProfile(profile=profile, base=built_in)

    if _built_in_name(profile.name):
        raise InputError(path, f'"{profile.name}" is the name of a built-in profile.', "Give yours a name of its own.")
    if parent:
        _refuse_unexplained_changes(values, inherited, parent.profile.name, profile, path)
        profile = _without_stale_reasons(values, parent.profile, profile)
    _refuse_limits_that_nothing_misses(profile, path)
    stated = [*(parent.stated_thresholds if parent else ()), *_with_threshold(values)]
    return _with_departures(profile, parent.base if parent else None).stating(stated)


def _copy(values: dict[str, Any], path: Path) -> LoadedProfile:
    """A copy inherits nothing, so it keeps its hash. With a built-in name, it is held against today's of that name."""
    _refuse_idle_removals(values, {}, path)
    profile = checked(Profile, _merged({}, values), path)
    _refuse_limits_that_nothing_misses(profile, path)
    return _with_departures(profile, _built_in_name(profile.name))


def _with_departures(profile: Profile, base: str | None) -> LoadedProfile:
    departures = find_departures(load_profile(base).profile, profile) if base else ()
    return LoadedProfile(profile=profile, base=base, departures=departures)


def _merged(inherited: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge mappings key by key; None removes a key. A mistyped one stays, so that the model refuses it."""
    merged = dict(inherited)
    for key, value in own.items():
        if value is None and (key in merged or key in known_keys(Profile)):
            merged.pop(key, None)
        elif isinstance(value, dict):
            below = merged.get(key)
            merged[key] = _merged(below if isinstance(below, dict) else {}, value)
        else:
            merged[key] = value
    return merged


def _add_criteria_of_new_kinds(own_tasks: Any, parent: LoadedProfile, inherited: dict[str, Any]) -> None:
    """A task of a kind that the parent was not made for inherits the required criteria of its own built-in profile."""
    known = {"quantity" if parent.base == "quantity" else "classes"}
    known.update(task.kind for task in parent.profile.tasks.values())
    for name, task in own_tasks.items() if isinstance(own_tasks, dict) and parent.profile.predictions_decide else ():
        is_new = isinstance(task, dict) and name not in parent.profile.tasks
        kind = str(task.get("kind", "classes")) if is_new else None
        if kind in _FOR_KIND and kind not in known:
            built_in = load_profile(_FOR_KIND[kind]).profile
            for metric in built_in.required:
                inherited.setdefault(metric, built_in.criteria[metric].model_dump())


def _keep_sense(own: Any, inherited: dict[str, Any]) -> None:
    """Change what is inherited, so that a profile written for release 1.0.0 keeps its meaning.

    `logit_bias` was required then, and the criteria that have taken its place did not exist.
    """
    if not isinstance(own, dict):
        return
    mine, theirs = own.get("logit_bias"), inherited.get("logit_bias")
    if (
        isinstance(mine, dict)
        and theirs
        and theirs == load_profile("scores-only").profile.criteria["logit_bias"].model_dump()
    ):
        sets_limit = mine.keys() - _EXPLANATION - {"level"}
        if mine.get("level", "required" if sets_limit else None) == "required":
            inherited["logit_bias"] = theirs | {"level": "required"}
    if all(name in own and own[name] is None for name in _FIRST_ON_SCORES):
        for name in _ADDED_ON_SCORES - own.keys():
            inherited.pop(name, None)


def _refuse_limits_that_nothing_misses(profile: Profile, path: Path) -> None:
    """Such a limit was meant in another unit. A stored profile is never held to this, so that its report verifies."""
    for task, name, criterion in profile.stated_criteria:
        low, high = METRICS[name].lowest, METRICS[name].highest
        if all(limit in (low, high) for limit in criterion.limits):
            raise InputError(
                f"{path}, {_key_of(task, name)}",
                f"No data could miss this limit: {name} always lies between {low:g} and {high:g}, whatever the "
                "range of the scores.",
                "Write a share as a fraction, such as 0.01 for one percentage point. For a number in its own unit, "
                'extend the profile "quantity".',
            )


def _refuse_idle_removals(values: dict[str, Any], inherited: dict[str, Any], path: Path) -> None:
    """A key with no value removes something. Where there is nothing to remove, it is a slip."""
    for section in ("criteria", "tasks"):
        entries = values.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            if entry is None and name not in inherited.get(section, {}):
                fix = suggestion(name, list(inherited.get(section, {}))) or "Fill it in, or delete the line."
                raise InputError(f"{path}, {section}.{name}", "It is empty, and there is none to remove.", fix)


def _without_stale_reasons(values: dict[str, Any], parent: Profile, profile: Profile) -> Profile:
    """A changed cohort must not be credited to the source of the one it replaces."""
    if profile.cohort.model_dump(exclude=_EXPLANATION) == parent.cohort.model_dump(exclude=_EXPLANATION):
        return profile
    own = {key: (values["cohort"] or {}).get(key) for key in _EXPLANATION}
    return profile.model_copy(update={"cohort": profile.cohort.model_copy(update=own)})


def _refuse_unexplained_changes(
    values: dict[str, Any], inherited: dict[str, Any], parent: str, profile: Profile, path: Path
) -> None:
    for task, name, criterion in profile.stated_criteria:
        theirs, mine = (
            (inherited["tasks"].get(task, {}), values.get("tasks", {}).get(task)) if task else (inherited, values)
        )
        before = theirs.get("criteria", {}).get(name)
        changed = before and any(before[key] != now for key, now in criterion if key not in _EXPLANATION)
        if changed and not mine["criteria"][name].keys() >= _EXPLANATION:
            raise InputError(
                f"{path}, {_key_of(task, name)}",
                f'Its limit or level differs from that of "{parent}", whose reasons no longer apply.',
                'Give it an "origin" and a "rationale" of its own.',
            )
