"""The register's files: one for each entry, named by its number and its hash, and holding the hash of the one before.

Each is kept twice, so that neither tidying the shared folders nor losing the private one takes an entry away.
"""

import hashlib
import os
import re
from pathlib import Path

from pydantic import ValidationError

from validator.errors import InputError
from validator.register.entries import Entry
from validator.results.record import Link
from validator.runtime.files import written_whole

FOLDER, PRIVATE = "register", "private"
_NAME = re.compile(r"\d{6,}-([0-9a-f]{16})\.json")


class Chain:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._copies = (out / FOLDER, out / PRIVATE / FOLDER)
        self._unwritten: dict[Path, bytes] = {}
        self.entries: list[Entry] = []
        self.latest: Link | None = None
        self._read()

    def append(self, entry: Entry) -> None:
        number = self.latest.number + 1 if self.latest else 1
        entry = entry.model_copy(update={"number": number, "previous": self.latest})
        content = entry.model_dump_json().encode() + b"\n"
        self.entries.append(entry)
        self.latest = _link(entry, content)
        self._unwritten |= {copy / f"{number:06}-{self.latest.sha256[:16]}.json": content for copy in self._copies}

    def write(self) -> None:
        """Write the new entries, and those that one of the copies lacks. The caller holds the register's lock."""
        if self._unwritten:
            (self._out / PRIVATE).mkdir(mode=0o700, exist_ok=True)
        for path, content in self._unwritten.items():
            with written_whole(path) as scratch:
                scratch.write_bytes(content)
        self._unwritten.clear()

    def shared_files(self) -> list[Path]:
        return sorted(path for path in self._copies[0].glob("*.json") if _NAME.fullmatch(path.name))

    def _read(self) -> None:
        """An entry that is damaged in both copies is left out. The next one names it, so its record is looked for."""
        listed = {copy: set(filter(_NAME.fullmatch, names_in(copy))) for copy in self._copies}
        read: list[tuple[Link, Entry]] = []
        for name in sorted(set().union(*listed.values())):
            content = self._sound_content(name, [copy for copy in self._copies if name in listed[copy]])
            if content:
                entry = _parsed(content, self._copies[0], name)
                read.append((_link(entry, content), entry))
                self._unwritten |= {copy / name: content for copy in self._copies if name not in listed[copy]}
        vouched_for = {entry.previous.number: entry.previous.sha256 for _, entry in read if entry.previous}
        self.entries = [entry for link, entry in read if vouched_for.get(link.number, link.sha256) == link.sha256]
        self.latest = read[-1][0] if read else None

    @staticmethod
    def _sound_content(name: str, copies: list[Path]) -> bytes | None:
        named = _NAME.fullmatch(name)
        for copy in copies if named else ():
            content = content_of(copy, name)
            if named and hashlib.sha256(content).hexdigest().startswith(named[1]):
                return content
        return None


def content_of(folder: Path, name: str) -> bytes:
    """For thousands of small files, making a `Path` of each would cost more than reading it."""
    with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _parsed(content: bytes, folder: Path, name: str) -> Entry:
    try:
        return Entry.model_validate_json(content)
    except ValidationError:
        cause = "This release cannot read this entry of the register."
        raise InputError(folder / name, cause, "Use the release that last wrote to this output folder.") from None


def _link(entry: Entry, content: bytes) -> Link:
    sha256 = hashlib.sha256(content).hexdigest()
    return Link(number=entry.number, sha256=sha256, record_id=entry.record_id, seal=entry.seal)
