"""Pairs of scans whose barcodes say that they are not one slide."""

import re
from collections import Counter
from collections.abc import Mapping

from validator.slides.formats.dicom import UID


def contradicted(first: Mapping[str, str | None], second: Mapping[str, str | None]) -> list[str]:
    """Return the ids that are wrongly paired, given each id's barcode on two scanners.

    Some converters fill the field with a number of their own, so two values are held against each other only where
    something shows that both scanners write the slide's barcode.
    """
    one, other = _telling(first), _telling(second)
    both = one.keys() & other.keys()
    share_barcodes = bool(set(one.values()) & set(other.values()))
    differing = {id_ for id_ in both if one[id_] != other[id_]}
    unlike = {id_ for id_ in differing if share_barcodes or _form(one[id_]) == _form(other[id_])}
    agreeing = both - differing
    misnamed = (_named_for_another(one, first) | _named_for_another(other, second)) - agreeing
    return sorted((unlike | misnamed) & first.keys() & second.keys())


def _plain(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.casefold()))


def _form(barcode: str) -> str:
    return re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", barcode))


def _telling(barcodes: Mapping[str, str | None]) -> dict[str, str]:
    """Leave out a UID, which is new for each scan, and a value that most of a scanner's slides have."""
    stated = {id_: _plain(barcode) for id_, barcode in barcodes.items() if barcode and not UID.fullmatch(barcode)}
    counts = Counter(stated.values())
    return {id_: barcode for id_, barcode in stated.items() if counts[barcode] <= max(2, len(stated) / 2)}


def _named_for_another(barcodes: Mapping[str, str], ids: Mapping[str, object]) -> set[str]:
    """Return the ids whose barcode is another slide's id."""
    known = {_plain(id_) for id_ in ids}
    return {id_ for id_, barcode in barcodes.items() if barcode != _plain(id_) and barcode in known}
