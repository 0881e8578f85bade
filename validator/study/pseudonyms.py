"""Pseudonyms: keyed hashes of slide ids, stable across a site's runs and meaningless without its secret.

They are also the one way in which identifiers are kept out of what may be shared.
"""

import csv
import hmac
import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from pydantic import BaseModel

from validator.errors import InputError
from validator.profile import Profile
from validator.runtime.files import written_whole
from validator.study.classes import UNLABELLED
from validator.study.identifiers import FILE, Identifiers
from validator.study.model import Study
from validator.study.names import folded
from validator.wording import shown_as_text

SECRET = "pseudonym-secret"
PSEUDONYM = re.compile(r"C-([0-9a-f]{8}){1,2}", re.IGNORECASE)

_DIGITS = 8
_WITHHELD = "[withheld]"

Record = TypeVar("Record", bound=BaseModel)


class Pseudonyms:
    def __init__(self, private: Path, slide_ids: Iterable[str], other_names: Iterable[str] = ()) -> None:
        """`other_names` are patients, accessions and file names. They are withheld too, with all that is remembered."""
        self._secret = _site_secret(private)
        digests = {slide_id: self.digest(slide_id) for slide_id in slide_ids}
        uses = Counter(digest[:_DIGITS] for digest in digests.values())
        self._names = {
            slide_id: "C-" + digest[: _DIGITS if uses[digest[:_DIGITS]] == 1 else 2 * _DIGITS]
            for slide_id, digest in digests.items()
        }
        self._by_spelling = {folded(slide_id): name for slide_id, name in self._names.items()}
        self._unlearned = {*self._names, *filter(_is_no_year, other_names)}
        self._known = Identifiers(private, self._secret)

    def __getitem__(self, slide_id: str) -> str:
        return self._names[slide_id]

    def digest(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(errors="surrogateescape"), "sha256").hexdigest()

    def learn(self, other_names: Iterable[str | None]) -> None:
        """Take in identifiers that were read later, such as the barcodes of the slides' headers."""
        self._unlearned.update(filter(None, other_names))

    def remember(self) -> None:
        """Let the output folder's later commands withhold what this one has read."""
        self._identifiers.remember()

    @property
    def _identifiers(self) -> Identifiers:
        self._known.add(self._unlearned)
        self._unlearned = set()
        return self._known

    def scrub(self, text: str) -> str:
        """Replace the ids that a laboratory wrote into a note. A slide of this study gets its pseudonym."""
        return self._replaced(text, in_prose=True)

    def withhold(self, text: str) -> str:
        """Take out only the ids that can be nothing else, for text that may hold dates and serial numbers."""
        return self._replaced(text, in_prose=False) if re.search(r"\d", text) else text

    def _replaced(self, text: str, *, in_prose: bool) -> str:
        for start, end, is_word in reversed(list(self._identifiers.mentions(text, in_prose=in_prose))):
            pseudonym = self._by_spelling.get(folded(text[start:end])) if in_prose and is_word else None
            text = text[:start] + (pseudonym or _WITHHELD) + text[end:]
        return text

    def withheld(self, record: Record) -> Record:
        """Return a record that may be shared, whoever wrote its text. Call this before it is printed."""
        self.remember()
        shared: Record = _with_texts(record, cache(self.withhold))
        return shared

    def write_table(self, path: Path) -> None:
        with written_whole(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
            rows = [(name, shown_as_text(slide_id)) for slide_id, name in self._names.items()]
            csv.writer(file).writerows([("case", "slide_id"), *sorted(rows)])


def _is_no_year(name: str) -> bool:
    """An archive's running numbers include every year."""
    return not re.fullmatch(r"(19|20)\d\d", name)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return the same object where no text in it changes. A profile stays as it is, since its hash is sealed."""
    if isinstance(value, str):
        return value if change(value) == value else change(value)
    if isinstance(value, Profile) or not isinstance(value, BaseModel | dict | tuple | list):
        return value
    parts: dict[Any, Any] = dict(enumerate(value)) if isinstance(value, tuple | list) else dict(value)
    after = {key: _with_texts(part, change) for key, part in parts.items() if not isinstance(part, float | int)}
    changed = {key: part for key, part in after.items() if part is not parts[key]}
    if not changed:
        return value
    if isinstance(value, BaseModel):
        return value.model_copy(update=changed)
    return parts | changed if isinstance(value, dict) else type(value)((parts | changed).values())


def refuse_identifiers(private: Path, record: bytes, profile: bytes) -> None:
    """The last check before a record is sealed, for what cannot be reworded, such as a profile or a scanner's name."""
    if not (private / FILE).exists():
        return
    names = Pseudonyms(private, ())
    texts = map(json.loads, set(re.findall(rb'"(?:[^"\\]++|\\.)*+"', record)))
    for text in (*texts, *profile.decode().splitlines()):
        if names.withhold(text) != text:
            cause = f'The record would hold "{text[:200]}", in which a slide or patient is named by an id.'
            raise InputError(private.parent, cause, "Take the id out of the profile, or out of the name that holds it.")


def _site_secret(private: Path) -> bytes:
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = private / SECRET
    with FileLock(private / ".secret.lock"):
        if not path.exists():
            with written_whole(path) as scratch:
                scratch.touch(mode=0o600)
                scratch.write_text(secrets.token_hex(32))
    secret = path.read_bytes().strip()
    if not re.fullmatch(rb"[0-9a-f]{64}", secret):
        fix = "Restore it from a backup."
        raise InputError(path, "The pseudonym secret is damaged.", fix)
    return secret


def pseudonyms_of(study: Study, private: Path) -> Pseudonyms:
    chosen = {slide_id: one.patient for slide_id, one in study.selection.items()}
    patients = chosen | study.patients | (study.training.patients if study.training else {})
    paths = [*study.received_files, *(scan.path for scan in (study.training.scans if study.training else ()))]
    refused = [refusal.case for refusal in study.carried.refusals]
    read = {*patients.values(), *study.identifiers, *(study.training.identifiers if study.training else ())}
    # The name of every slide's file, as in a folder for each case, is a tool's word.
    files = Counter(name for path in paths for name in (path.name, path.stem))
    read.update(name for name, count in files.items() if count <= max(len(patients) // 2, len(study.scanners)))
    return Pseudonyms(private, {*patients, *refused}, read - {*study.scanners, *UNLABELLED})
