"""What a revision appended to a sealed PDF may do: sign one reserved field, and nothing else.

A seal stays intact whatever is appended to the file, so each later revision is compared with the one before. pyHanko's
own comparison allows more (a new title, for one) and lists every path to every object, which on a report whose pages
share their resources takes many seconds. This one reads only the objects that the revision rewrites.
"""

from typing import Any

from pyhanko.pdf_utils.generic import DictionaryObject, Reference
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.fields import enumerate_sig_fields


def only_signs(reader: PdfFileReader, revision: int, field: str) -> bool:
    """New objects are harmless, since the keys that may change are the only way to reach them."""
    before, after = reader.trailer.flatten(revision - 1), reader.trailer.flatten(revision)
    if not _same_but(before, after, {"/Size", "/Prev", "/ID"}) or reader.xrefs.hybrid_xrefs_present:
        return False
    catalogue = reader.get_object(before.raw_get("/Root").reference, revision=revision - 1)
    _, _, widget = next(iter(enumerate_sig_fields(reader, with_name=field)))
    changeable = {
        widget.reference: {"/V", "/AP"},
        **_references(before, {"/Root": {"/Extensions", "/Version"}, "/Info": {"/ModDate", "/Producer"}}),
        **_references(catalogue, {"/AcroForm": {"/SigFlags"}, "/Metadata": {"/Length", "/Filter"}}),
    }
    rewritten = [item for item in reader.xrefs.explicit_refs_in_revision(revision) if item.idnum < before["/Size"]]

    def kept(item: Reference) -> bool:
        was, now = (reader.get_object(item, revision=at) for at in (revision - 1, revision))
        return _same_but(was, now, changeable[item])

    return after["/Size"] >= before["/Size"] and all(item in changeable and kept(item) for item in rewritten)


def _references(parent: DictionaryObject, keys: dict[str, set[str]]) -> dict[Reference, set[str]]:
    return {parent.raw_get(name).reference: changeable for name, changeable in keys.items() if name in parent}


def _same_but(before: Any, after: Any, keys: set[str]) -> bool:
    """A reference counts as its number. What it points to is compared if, and only if, that was rewritten."""
    kept = [{key: item.raw_get(key) for key in item if key not in keys} for item in (before, after)]
    return type(before) is type(after) and kept[0] == kept[1]
