"""Which scanner of the study a device in the archive is, and when that scanner was changed."""

import re

from validator.archive.search import Device
from validator.register.changes import changes_of
from validator.register.store import Register
from validator.results.event import CHANGES
from validator.study import StudyConfig
from validator.study.dates import read_times
from validator.study.model import Moment


def _plain(text: str | None) -> str:
    return "".join(filter(str.isalnum, (text or "").casefold()))


class Scanners:
    def __init__(self, config: StudyConfig, register: Register) -> None:
        self._config, self._register = config, register
        named = dict.fromkeys(filter(None, (config.reference, *config.scanners)))
        self.declared = [name for name in named if not config.scanner(name).repeat_of]

    def names_for(self, device: Device) -> list[str]:
        """Return the scanners that the device could be. Where study.yaml lists none, it is named after itself."""
        by_serial = [name for name in self.declared if self._states(name, "serial", device.serial)]
        if len(by_serial) > 1:  # one device, before and after an upgrade
            return [name for name in by_serial if self._states(name, "software", device.software)] or by_serial
        without_serial = [name for name in self.declared if not self._config.scanner(name).serial]
        called = {_plain(device.model), _plain(device.serial)}
        by_model = [
            name for name in without_serial if self._states(name, "model", device.model) or _plain(name) in called
        ]
        if by_serial or by_model or self._config.scanners:
            return by_serial or by_model
        own = "-".join(re.findall(r"[A-Za-z0-9]+", f"{device.model or device.make} {device.serial}"))
        return [own] if own else []

    def _states(self, name: str, trait: str, value: str) -> bool:
        return bool(_plain(value)) and _plain(getattr(self._config.scanner(name), trait)) == _plain(value)

    def changes(self, name: str) -> list[Moment]:
        """Return those in the register, and those that only study.yaml has so far."""
        recorded = [(change.when.day, change.when.time) for change in changes_of(self._register, name)]
        events = [one for one in self._config.events if one.kind in CHANGES]
        own = {one.date: "study.yaml, events" for one in events if _plain(one.scanner or name) == _plain(name)}
        return [*recorded, *read_times(own).values()]
