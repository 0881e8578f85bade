from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from validator.heads.surrogates import NO_CLASS, fold_splits, holdout_split, patient_strata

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
