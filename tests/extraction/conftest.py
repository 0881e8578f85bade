from types import SimpleNamespace

import pytest

from tests.extraction.material import TILING, slide, small_encoder
from validator.extraction import extract
from validator.runtime.machine import Machine


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    """Six slides on two scanners, and their features from one undisturbed run with one worker."""
    folder = tmp_path_factory.mktemp("extraction")
    encoder, other = small_encoder(folder, "small", 0), small_encoder(folder, "other", 1)
    surveys = dict(slide(folder / f"case-{n}.svs", n, "AB"[n % 2]) for n in range(6))
    result = extract(surveys, [encoder], TILING, Machine(folder / "cache", device="cpu", workers=1))
    return SimpleNamespace(
        scans=list(surveys), surveys=surveys, encoder=encoder, other=other, cache=folder / "cache", result=result
    )
