"""Which records are of one model."""

import pytest

from validator.profile import Tiling
from validator.results.model import CLOSED, ModelRecord, encoder_parts


def product(name, version=None):
    return ModelRecord.of(CLOSED, product=name, version=version)


def network(weights="w", heads=None, tiling=None, **declared):
    heads = {task: ((sha,), "separate") for task, sha in (heads or {"er": "a"}).items()}
    return ModelRecord.of(encoder_parts(tiling or Tiling(), heads, fingerprint=weights), encoder="uni", **declared)


@pytest.mark.parametrize(
    ("one", "other", "counts_against", "speaks_for"),
    [
        (product("KiQuant 3.1"), product("kiquant", "v3.1"), True, True),
        (product("ER-Net", "1.0"), product("ER Net ", "Version 1.0"), True, True),
        (product("KiQuant", "3.1"), product("KiQuant", "3.2"), False, False),
        (product("KiQuant", "1.10"), product("KiQuant", "11.0"), False, False),
        (product("KiQuant 3.1"), product("KiQuant 3.2"), False, False),
        (product("KiQuant", "3.1"), product("ER-Net", "3.1"), False, False),
        (product("ER-Net", "3.1"), product("ER-Net", "3.1.0"), True, True),
        (product("ER-Net", "3.1"), product("ER-Net (Acme)", "3.1"), True, False),
        (product("KiQuant 3"), product("KiQuant 3.2"), False, False),
        (product("KiQuant"), product("KiQuant", "3.1"), True, False),
        (product(None), product("KiQuant", "3.1"), True, False),
        (product(None), network(), False, False),
        (network(), network(product="A new name"), True, True),
        (network(product="One name"), network(product="Another"), True, True),
        (network(), network(heads={"er": "a", "pr": "b"}), True, True),
        (network(), network(heads={"er": "b"}), False, False),
        (network(), network("other weights"), False, False),
        (network(), network(tiling=Tiling(mpp=0.5)), False, False),
    ],
)
def test_what_counts_against_a_model_and_what_speaks_for_it(one, other, counts_against, speaks_for):
    for first, second in ((one, other), (other, one)):
        assert (first.may_be(second), first.is_surely(second)) == (counts_against, speaks_for)


def test_the_fingerprint_follows_the_weights_tiling_and_heads_and_no_name():
    assert network().fingerprint == network(product="Ours").fingerprint
    changed = [network(), network("x"), network(heads={"er": "b"}), network(tiling=Tiling(size_px=224))]
    assert len({one.fingerprint for one in [*changed, product("A", "1"), product("A", "2")]}) == 6
