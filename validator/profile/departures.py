"""How a laboratory's profile differs from a built-in one, and which differences make a pass easier."""

from typing import Any

from validator.profile.model import Departure, Profile

_PROSE = {"name", "version", "description", "origin", "rationale", "title"}
_FLOORS = {"min", "observed_min", "min_cases", "min_per_class"}
_CEILINGS = {"max", "max_excluded"}


def find_departures(base: Profile, profile: Profile) -> tuple[Departure, ...]:
    return tuple(_differences((), base.model_dump(mode="json"), profile.model_dump(mode="json")))


def _differences(path: tuple[str, ...], was: Any, now: Any) -> list[Departure]:
    if isinstance(was, dict) and isinstance(now, dict):
        names_entries = path in {("tasks",), ("criteria",)}
        keys = [key for key in was | now if names_entries or key not in _PROSE]
        return [found for key in keys for found in _differences((*path, key), was.get(key), now.get(key))]
    if was == now:
        return []
    return [Departure(key=".".join(path), was=_shown(was), now=_shown(now), relaxation=_relaxes(path, was, now))]


def _relaxes(path: tuple[str, ...], was: Any, now: Any) -> bool:
    if was is None:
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
        return ", ".join(f"{key} {_shown(item)}" for key, item in stated.items())
    if isinstance(value, list):
        return " / ".join(map(_shown, value)) or "none"
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
