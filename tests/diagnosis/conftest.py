import numpy as np
import pytest

from benchmarks.diagnosis_scanners import Section, slide_sections
from validator.demo import MPP, generate_tissue


@pytest.fixture(scope="session")
def skin(shared):
    """Squares of a real section, none of which overlaps another."""
    return slide_sections(shared / "data/public-slides/CMU-1-Small-Region.svs")


@pytest.fixture(scope="session")
def generated():
    """Twelve small generated sections."""
    wholes = [(243 * generate_tissue(np.random.default_rng(seed), 0.5)).astype(np.uint8) for seed in range(3)]
    corners = [(y, x) for y in (132, 512) for x in (132, 512)]
    return [Section(whole[y : y + 380, x : x + 380].copy(), MPP) for whole in wholes for y, x in corners]
