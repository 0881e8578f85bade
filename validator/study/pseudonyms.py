"""Pseudonyms: keyed hashes of slide ids, stable across a site's runs and meaningless without its secret."""

import csv
import hmac
import re
import secrets
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock

from validator.errors import InputError
from validator.runtime.files import written_whole
from validator.study.model import Study
from validator.study.names import replace_ids
from validator.wording import shown_as_text

SECRET = "pseudonym-secret"
PSEUDONYM = re.compile(r"C-([0-9a-f]{8}){1,2}", re.IGNORECASE)

_DIGITS = 8
_WITHHELD = "[withheld]"


class Pseudonyms:
    def __init__(self, private: Path, slide_ids: Iterable[str], other_names: Iterable[str] = ()) -> None:
        """`other_names` are patient ids and file names, which `scrub` also takes out of free text."""
        self._secret = _site_secret(private)
        digests = {slide_id: self.digest(slide_id) for slide_id in slide_ids}
        uses = Counter(digest[:_DIGITS] for digest in digests.values())
        self._names = {
            slide_id: "C-" + digest[: _DIGITS if uses[digest[:_DIGITS]] == 1 else 2 * _DIGITS]
            for slide_id, digest in digests.items()
        }
        hidden = dict.fromkeys(other_names, _WITHHELD) | self._names
        self._hidden = {name: shown for name, shown in hidden.items() if _identifies(name)}
        self._unmistakable = sorted({name.lower() for name in hidden if _unmistakable(name)}, key=len, reverse=True)
        self.scrub = cache(self._scrub)  # thousands of exclusions can share one reason

    def __getitem__(self, slide_id: str) -> str:
        return self._names[slide_id]

    def digest(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(errors="surrogateescape"), "sha256").hexdigest()

    def _scrub(self, text: str) -> str:
        """Replace the ids that a laboratory wrote into a note."""
        return self.withhold(replace_ids(text, self._hidden))

    def withhold(self, text: str) -> str:
        """Take out the ids that can be nothing else, also from inside a word, as before a block's letter."""
        lowered = text.lower()
        found = "|".join(re.escape(name) for name in self._unmistakable if name in lowered)
        return re.sub(found, _WITHHELD, text, flags=re.IGNORECASE) if found else text

    def write_table(self, path: Path) -> None:
        with written_whole(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
            rows = [(name, shown_as_text(slide_id)) for slide_id, name in self._names.items()]
            csv.writer(file).writerows([("case", "slide_id"), *sorted(rows)])


def _identifies(name: str) -> bool:
    """An id such as 7 or 60 cannot be told from a count in a sentence, and identifies nobody."""
    return len(name) > 2 and not re.fullmatch(r"[1-9]\d\d", name)


def _unmistakable(name: str) -> bool:
    """Tell an id such as H26-7002 from one that may be part of a word, a date, a serial number or a pseudonym."""
    return len(name) > 5 and bool(re.search(r"\d", name) and re.search("[g-z]|[abd-f]-", name.lower()))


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
    files = [name for path in paths for name in (path.name, path.stem)]
    refused = [refusal.case for refusal in study.carried.refusals]
    return Pseudonyms(private, {*patients, *refused}, [*patients.values(), *files])
