"""Every identifier that an output folder has seen, and finding them in text, however many there are."""

import re
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from validator.runtime.files import written_whole
from validator.study.label_rows import starts
from validator.study.names import folded, loose
from validator.study.patients import NAMES_THAT_ARE_WORDS, PERSON

FILE = "identifiers"

_BYTES = 8  # of each keyed hash
_MOST_PIECES, _MOST_SPACES = 48, 3
_MOST_SLIDES_OF_A_CASE = 100
# Text is cut where an id can start or end. Pseudonyms, records' ids, hashes, pictures and fractions are never cut.
_PIECE = re.compile(
    r"\b(?:C-(?:[0-9a-f]{8}){1,2}|\d{8}-\d{6}-[0-9a-f]{6}|[0-9a-f]{12,}|0\.\d+)\b|[A-Za-z0-9+/]{200,}"
    r"|\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+"
)
_SEPARATORS = re.compile(r"[\W_]+")
_DATE_OR_DECIMAL = re.compile(
    r"(?<!\d)(?:\d\d?[-/]\d\d?[-/](?:19|20)?\d\d|(?:19|20)\d\d[-/](?:\d\d?[-/]\d\d?|\d\d?|20\d\d)"
    r"|(?:0?\d|1[0-2])[-/](?:19|20)\d\d)(?!\d)|\d+[.:]\d+"
)
_GROUPED_DIGITS = re.compile(r"\d+(?:[ /–-]\d+)*")
_NEXT_NUMBER = re.compile(r" ?(?:[/+&,–-]|\.\.|and|to) ?(\d{3,})")  # as in H26-7010/7011
_NEAR = 12  # characters, which hold any date
_FEWEST_DIGITS = 6  # of a number that is known however it is grouped


class Mention(NamedTuple):
    start: int
    end: int
    is_word: bool  # and not a part of one, as before a block's letter


class Identifiers:
    """They are kept as keyed hashes, so that a later command knows them without the tables that held them."""

    def __init__(self, private: Path, secret: bytes) -> None:
        self._path, self._secret = private / FILE, secret
        self._hashes = self._stored()

    def add(self, names: set[str]) -> None:
        for name in filter(_identifies, names | _accessions_in(names)):
            self._hashes.update(map(self._hash, _spellings_of(name) | _number_in(name)))

    def remember(self) -> None:
        with FileLock(self._path.with_name(".secret.lock")), written_whole(self._path) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_bytes(b"".join(self._hashes | self._stored()))

    def mentions(self, text: str, *, in_prose: bool) -> Iterator[Mention]:
        """Yield the ids that can be nothing else and, `in_prose`, any id that stands as a word of its own."""
        pieces = [piece.span() for piece in _PIECE.finditer(text)]
        taken = 0
        for at, (start, _) in enumerate(pieces):
            if start < taken:
                continue
            ends = [end for _, end in pieces[at : at + _MOST_PIECES] if text.count(" ", start, end) <= _MOST_SPACES]
            for end in reversed(ends):
                is_word = not re.search("[A-Za-z0-9]", text[max(start - 1, 0) : start] + text[end : end + 1])
                if self._knows(_readings(text, start, end, in_prose=in_prose, is_word=is_word)):
                    found = [Mention(start, end, is_word), *self._next_numbers(text, start, end)]
                    yield from found
                    taken = found[-1].end
                    break

    def _next_numbers(self, text: str, start: int, end: int) -> Iterator[Mention]:
        """Yield the numbers after an id that stand for other ids with the same start."""
        written = text[start:end]
        while (number := _NEXT_NUMBER.match(text, end)) and not _DATE_OR_DECIMAL.match(text, number.start(1)):
            if not self._knows(_spellings_of(written[: -len(number[1])] + number[1])):
                return
            end = number.end()
            yield Mention(number.start(1), end, is_word=False)

    def _knows(self, spellings: set[str]) -> bool:
        return any(self._hash(spelling) in self._hashes for spelling in spellings)

    def _hash(self, spelling: str) -> bytes:
        return blake2b(spelling.encode(errors="surrogateescape"), key=self._secret, digest_size=_BYTES).digest()

    def _stored(self) -> set[bytes]:
        content = self._path.read_bytes() if self._path.exists() else b""
        return {content[at : at + _BYTES] for at in range(0, len(content), _BYTES)}


def _accessions_in(slide_ids: set[str]) -> set[str]:
    """H26-7001_A1_HE gives away H26-7001. A start that many ids share is a site's or a scanner's prefix."""
    shared = Counter(start for slide_id in slide_ids for start in starts(slide_id)[1:])
    most = min(_MOST_SLIDES_OF_A_CASE, max(len(slide_ids) // 2, 1))
    return {start for start, count in shared.items() if count <= most and _can_be_nothing_else(start, in_prose=True)}


def _readings(text: str, start: int, end: int, *, in_prose: bool, is_word: bool) -> set[str]:
    """Return the spellings under which this part of the text would be an id."""
    written, readings = text[start:end], set()
    if (in_prose and is_word) or _can_be_nothing_else(written, in_prose=in_prose):
        readings |= _spellings_of(written)
    if in_prose and is_word and written[0].isupper():
        readings.add(PERSON + folded(written))
    if _GROUPED_DIGITS.fullmatch(written):
        around = _DATE_OR_DECIMAL.finditer(text, max(start - _NEAR, 0), end + _NEAR)
        is_long = (in_prose and is_word) or sum(map(str.isdigit, written)) > _FEWEST_DIGITS
        if is_long and not any(other.start() < end and start < other.end() for other in around):
            readings |= _number_in(written)
    return readings


def _spellings_of(name: str) -> set[str]:
    """H26-7001 shares one with h26/7001, H267001 and H26-07001. Short ids and plain numbers keep their separators."""
    name = folded(name)
    bare = _SEPARATORS.sub("", name)
    if not _is_accession(bare):
        return {re.sub(r"^[\W_]+|[\W_]+$", "", name)}
    without_zeros = loose(name)
    return {bare, without_zeros} if sum(map(str.isdigit, without_zeros)) > 2 else {bare}


def _number_in(name: str) -> set[str]:
    """Return an id's digits without letters, separators or leading zeros, if they are enough to tell it by."""
    digits = re.sub(r"\D", "", folded(name)).lstrip("0")
    return {f"number {digits}"} if len(digits) >= _FEWEST_DIGITS else set()


def _is_accession(bare: str) -> bool:
    """Tell an id such as H267002, which is too long and too mixed to be a word, a number or a date."""
    return len(bare) > 4 and not bare.isdigit() and any(map(str.isdigit, bare))


def _can_be_nothing_else(written: str, *, in_prose: bool) -> bool:
    word_and_number = re.fullmatch(r"\D+\s\d{1,4}", written)  # "case 60" may be in one of our own sentences
    long_number = written.isdigit() and len(written) > 6
    return long_number or (_is_accession(_SEPARATORS.sub("", written)) and (in_prose or not word_and_number))


def _identifies(name: str) -> bool:
    """An id such as 7 or 60 cannot be told from a count in a sentence, and identifies nobody."""
    return len(name) > 2 and not re.fullmatch(r"[1-9]\d\d", name) and name.casefold() not in NAMES_THAT_ARE_WORDS
