"""Recognising an earlier run's patients and data, without accusing new ones."""

import numpy as np
import pytest
from scipy.special import expit

from validator.correction.overlap import repeated_rows


def paired_scores(rng, spread, cases=150):
    logits = rng.normal(0, spread, cases)
    return expit(np.column_stack([logits, logits + 1 + rng.normal(0, 0.2, cases)]))


@pytest.mark.parametrize("decimals", [1, 2, 3, 4, 16])
def test_other_patients_scores_are_not_taken_for_the_same(decimals):
    rng = np.random.default_rng(decimals)
    for spread in (1, 3, 10) * 8:
        now, then = (paired_scores(rng, spread).round(decimals) for _ in range(2))
        for columns in ([0], [0, 1]):
            assert not repeated_rows(*(dict(enumerate(rows[:, columns].tolist())) for rows in (now, then)))


@pytest.mark.parametrize("decimals", [2, 4])
def test_the_same_scores_are_recognised_with_fewer_digits(decimals):
    then = paired_scores(np.random.default_rng(0), 1, 100)
    assert len(repeated_rows(dict(enumerate(then.round(decimals).tolist())), dict(enumerate(then.tolist())))) > 95
