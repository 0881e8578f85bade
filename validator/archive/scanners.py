"""Which scanner of the study a device in the archive is, and when that scanner was changed."""

import re
from collections.abc import Iterable

from validator.archive.search import Device
from validator.laboratory import read_laboratory
from validator.register.changes import changes_of
from validator.register.grid import refuse_respelled_scanners
from validator.register.store import Register
from validator.results.event import CHANGES
from validator.results.model import serial_key
from validator.study import StudyConfig
from validator.study.config import ScannerConfig
from validator.study.dates import read_times
from validator.study.laboratory import inherited, with_usual_names
from validator.study.model import Moment


def _plain(text: str | None) -> str:
    return "".join(filter(str.isalnum, (text or "").casefold()))


class Scanners:
    def __init__(self, config: StudyConfig, register: Register) -> None:
        self._config, self._register = config, register
        named = dict.fromkeys(filter(None, (config.reference, *config.scanners)))
        self.declared = [name for name in named if not config.scanner(name).repeat_of]
        refuse_respelled_scanners(register, self.declared)
        self._laboratory = laboratory = read_laboratory(register.out)
        self._inherited = inherited(with_usual_names(config, laboratory.usual_names), laboratory, laboratory.scanners)
        usual = set(map(self._usual, self.declared))
        others = [name for name in laboratory.scanners if name not in usual]
        self._possible = self.declared if config.scanners else [*self.declared, *others]

    def _usual(self, name: str) -> str:
        return self._laboratory.usual_names.get(name, name)

    def _described(self, name: str) -> ScannerConfig:
        return self._inherited.scanner(self._usual(name))

    def names_for(self, device: Device) -> list[str]:
        """Return the scanners that the device could be. Where no file lists it, it may be named after itself."""
        by_serial = [name for name in self._possible if self._states(name, "serial", device.serial)]
        if len(by_serial) > 1:  # one device, before and after an upgrade
            return [name for name in by_serial if self._states(name, "software", device.software)] or by_serial
        without_serial = [name for name in self._possible if not self._described(name).serial]
        called = {_plain(device.model), _plain(device.serial)}
        by_model = [
            name for name in without_serial if self._states(name, "model", device.model) or _plain(name) in called
        ]
        if by_serial or by_model or self._config.scanners:
            return by_serial or by_model
        own = "-".join(re.findall(r"[A-Za-z0-9]+", f"{device.model or device.make} {device.serial}"))
        return [own] if own else []

    def _states(self, name: str, trait: str, value: str) -> bool:
        return bool(_plain(value)) and _plain(getattr(self._described(name), trait)) == _plain(value)

    def changes(self, name: str, devices: Iterable[Device]) -> list[Moment]:
        """Return those in the register and in study.yaml, under any name of the scanner that made these scans."""
        names = self._other_names(name, devices) | {name, self._usual(name)}
        recorded = [change.when for one in names for change in changes_of(self._register, one)]
        events = [one for one in self._inherited.events if one.kind in CHANGES]
        own = set(map(_plain, names))
        typed = {one.date: "study.yaml, events" for one in events if _plain(one.scanner or name) in own}
        last_service = self._described(name).last_service or ""
        if re.search(r"\d", last_service):  # it may be a word such as "never"
            typed[last_service] = f"study.yaml, last_service of {name}"
        return [*((when.day, when.time) for when in recorded), *read_times(typed).values()]

    def _other_names(self, name: str, devices: Iterable[Device]) -> set[str]:
        """Return those with its serial number. Two of one study are a device before and after an upgrade."""
        serials = {serial_key(one) for one in (self._described(name).serial, *(one.serial for one in devices)) if one}
        known = [(other, serial_key(one.serial)) for other, one in self._laboratory.scanners.items()]
        for run in filter(None, (entry.run for entry in self._register.entries)):
            known += [(other, serial) for other, own in run.serials.items() for serial in own]
        return {other for other, serial in known if serial and serial in serials} - set(map(self._usual, self.declared))
