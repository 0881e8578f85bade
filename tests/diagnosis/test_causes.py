"""Scanners with one known fault each, simulated from real tissue and seen through a pretrained encoder."""

import numpy as np
import pytest

from benchmarks.diagnosis import ENCODER, shares_by_cause
from benchmarks.diagnosis_scanners import FAULTS, faulty_scanner
from validator.diagnosis.findings import MAIN_SHARE
from validator.encoders import find_encoder


@pytest.fixture(scope="module")
def shares(skin, tmp_path_factory):
    rng = np.random.default_rng(0)
    scanners = {fault: faulty_scanner(fault, rng) for fault in FAULTS}
    return shares_by_cause(skin[:1], scanners, find_encoder(ENCODER), 5, tmp_path_factory.mktemp("faults"), rng)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_right_cause_comes_first(shares, fault):
    found = dict(shares[fault])
    # Noise and JPEG leave a distance even between twins, so a mild fault has a modest share.
    assert found.pop(fault) > max(MAIN_SHARE, 2 * max(found.values(), default=0))
