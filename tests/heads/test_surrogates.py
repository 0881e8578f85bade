from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from tests.pipeline.sites import write_bag
from validator.features import inspect_bag
from validator.heads.score import score_bags
from validator.heads.surrogates import (
    NO_CLASS,
    TrainingSet,
    ensemble_of,
    fold_splits,
    held_out_aucs,
    holdout_split,
    patient_strata,
    plan_heads,
)
from validator.heads.train import Group, train_heads
from validator.profile import HeadTraining, Task

cohorts = st.dictionaries(st.text(min_size=1, max_size=4), st.integers(NO_CLASS, 2), min_size=1, max_size=60)


@given(cohorts, st.integers(0, 99))
def test_no_patient_is_on_both_sides_of_a_split(strata, seed):
    split = holdout_split(strata, 0.2, seed)
    assert not split.training & split.validation
    assert split.training | split.validation == {patient for patient in strata if strata[patient] != NO_CLASS}

    folds = fold_splits(strata, 5, 0.2, seed)
    assert sorted(patient for fold in folds for patient in fold.scored) == sorted(strata)
    for fold in folds:
        assert not fold.scored & (fold.training | fold.validation)
        assert not fold.training & fold.validation


@given(cohorts)
def test_the_order_of_rows_changes_nothing(strata):
    backwards = dict(reversed(strata.items()))
    assert holdout_split(backwards, 0.2, 0) == holdout_split(strata, 0.2, 0)
    assert fold_splits(backwards, 5, 0.2, 0) == fold_splits(strata, 5, 0.2, 0)


def test_splits_are_stratified_and_differ():
    strata = {f"p{number}": int(number < 85) for number in range(100)}
    splits = [holdout_split(strata, 0.2, 0, repeat) for repeat in range(10)]
    assert all(Counter(strata[patient] for patient in split.validation) == {1: 17, 0: 3} for split in splits)
    assert len(set(splits)) == 10
    assert all(Counter(strata[p] for p in fold.scored) == {1: 17, 0: 3} for fold in fold_splits(strata, 5, 0.2, 0))


def test_a_patient_takes_the_commonest_class_of_their_slides():
    patients = {"a1": "a", "a2": "a", "a3": "a", "b1": "b", "c1": "c"}
    assert patient_strata(patients, {"a1": 0, "a2": 0, "a3": 1, "c1": -2}) == {"a": 0, "b": NO_CLASS, "c": NO_CLASS}


def test_held_out_patients_are_scored_only_by_heads_that_did_not_learn_from_them(tmp_path):
    """Each bag is its own axis, so a head can learn any labels by heart and carries them to no other patient."""
    for number, row in enumerate(5 * np.eye(24)):
        write_bag(tmp_path / f"s{number}.h5", row[None])
    bags = {f"s{number}": inspect_bag(tmp_path / f"s{number}.h5") for number in range(24)}
    cohort = TrainingSet({slide: slide for slide in bags}, {"er": {f"s{n}": n % 2 for n in range(24)}}, bags)
    settings = HeadTraining(splits=3, max_epochs=3, learning_rate=0.03, hidden_width=16, attention_width=4)
    planned = plan_heads("er", Task(), cohort, settings, 0, tmp_path, cross_validate=False)
    in_order = [bags[slide] for slide in sorted(bags)]
    train_heads(Group([head.job for head in planned], in_order, settings, 0, "cpu"))
    by_all = score_bags({"er": ensemble_of(planned)}, {"": in_order}, sorted(bags))["er"][""].mean(axis=0)[:, 1]
    assert roc_auc_score([cohort.labels["er"][slide] for slide in sorted(bags)], by_all) > 0.9
    assert held_out_aucs({"er": planned}, cohort, "cpu", 1)["er"] < 0.55
