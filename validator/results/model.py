"""Which model a record is about."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Self

from pydantic import Field

from validator.profile import Tiling
from validator.runtime.files import sha256_json
from validator.yamlfile import Strict

CLOSED = {"kind": "closed product"}
_BY_NAME = "features"  # the one part that a laboratory can change by typing another word


class ModelRecord(Strict):
    """An encoder with its tiling and heads, or a closed product.

    A lock that precedes the scans, or a record of an earlier release, knows only some `parts`. So two records are
    compared on what both know.
    """

    name: str | None = Field(description="The product's, or else the encoder's.")
    version: str | None = None
    product: str | None = Field(None, description="As the laboratory declared it.")
    tasks: tuple[str, ...] = ()
    fingerprint: str = Field(description="Over the weights, tiling and heads, or a closed product's name and version.")
    parts: dict[str, str] = Field({}, description="What is known of its kind, encoder, tiling and each task's heads.")

    @classmethod
    def of(
        cls,
        parts: Mapping[str, str],
        *,
        product: str | None = None,
        version: str | None = None,
        encoder: str | None = None,
        tasks: Iterable[str] = (),
    ) -> Self:
        closed = parts == CLOSED
        return cls(
            name=product if closed else product or encoder,
            version=version,
            product=product,
            tasks=tuple(tasks),
            fingerprint=sha256_json(folded(product, version) if closed else parts),
            parts=dict(parts),
        )

    @property
    def title(self) -> str:
        name = self.name or "an unnamed model"
        return f"{name} {self.version}" if self.version else name

    def computes_alike(self, other: "ModelRecord") -> bool:
        """Tell whether nothing but names sets the two apart."""
        return self._differing_parts(other) <= {_BY_NAME}

    def may_be(self, other: "ModelRecord") -> bool:
        """Tell whether one's results count against the other. Leaving a name or a version out sheds no history."""
        if self._differing_parts(other):
            return False
        if self.product and folded(self.product, self.version) == folded(other.product, other.version):
            return True
        weights_are_known = "encoder" in self.parts and "encoder" in other.parts
        shorter, longer = sorted([folded(self.product), folded(other.product)], key=len)
        is_spelled_out = shorter in longer and not re.search(r"\d", longer.replace(shorter, "", 1))
        other_product = bool(shorter) and not is_spelled_out and not weights_are_known
        return not other_product and not _both_stated_and_differ(self.version, other.version)

    def is_surely(self, other: "ModelRecord") -> bool:
        """Tell whether one's results speak for the other. A closed product is known by its name and version alone."""
        closed = CLOSED in (self.parts, other.parts)
        same_label = folded(self.product, self.version) == folded(other.product, other.version)
        return self.may_be(other) and (same_label or not closed)

    def is_other_version_of(self, other: "ModelRecord") -> bool:
        return bool(self.name) and folded(self.name) == folded(other.name) and not self.may_be(other)

    def _differing_parts(self, other: "ModelRecord") -> set[str]:
        return {key for key in self.parts.keys() & other.parts.keys() if self.parts[key] != other.parts[key]}


def encoder_parts(
    tiling: Tiling | None,
    heads: Mapping[str, tuple[tuple[str, ...], str]],
    *,
    fingerprint: str | None = None,
    features: str | None = None,
) -> dict[str, str]:
    """`heads` are the deployed ones by task, each as its weights' hashes and the way in which they are combined.

    `features` is the encoder's name, which stands in where feature files carry no `fingerprint`.
    """
    parts = {"kind": "encoder"}
    if fingerprint:
        parts["encoder"] = fingerprint
    elif features:
        parts[_BY_NAME] = folded(features)
    if tiling:
        parts["tiling"] = f"{tiling.size_px} px, {tiling.mpp:g} µm/px, {tiling.colour}, tissue {tiling.min_tissue:g}"
    for task, (weights, combine) in heads.items():
        parts[f"head {task.casefold()}"] = sha256_json([sorted(weights), combine if len(weights) > 1 else None])
    return parts


@lru_cache(maxsize=4096)  # `status` compares a few names for each of thousands of records
def folded(*words: str | None) -> str:
    """Return a name without the letter case, spaces and dashes in which two typings of it differ."""
    typed = unicodedata.normalize("NFKC", " ".join(word or "" for word in words)).casefold()
    without_prefix = re.sub(r"\b(version|v)\.?\s*(?=\d)", "", typed)
    dotted = re.sub(r"(?<=\d)[\W_]+(?=\d)", ".", without_prefix)  # so that 1-10 is not 11-0
    without_last_zeros = re.sub(r"(?<=\d)(\.0+)+\s*$", "", dotted)  # 3.1.0 is 3.1
    return re.sub(r"[^\w.+]|_", "", without_last_zeros)


def _both_stated_and_differ(one: str | None, other: str | None) -> bool:
    return bool(one and other) and folded(one) != folded(other)


def serial_key(serial: str | None) -> str:
    """What has no digit but zeros, such as "unknown" or "0000", is no serial number. "S/N" is no part of one."""
    bare = re.sub(r"(?i)^\W*(s\W?n|serial\W*(no|nr|number)?)(?![a-z])", "", serial or "")
    return "".join(filter(str.isalnum, folded(bare))) if set(serial or "") & set("123456789") else ""
