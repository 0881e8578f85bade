"""What a run uses: nothing of an excluded case but its scores, and only the bytes that its seal names."""

import os

import pytest

from tests.pipeline.sites import QUICK_HEADS, feature_site, make_bags, run, write_bag, write_profile
from validator.heads import train


@pytest.fixture
def site(tmp_path):
    data = feature_site(tmp_path / "data", {"new": lambda bags: bags}, cases=24, training=0)
    return write_profile(
        tmp_path, QUICK_HEADS.replace("splits: 2, max_epochs: 8", "splits: 1, folds: 2, max_epochs: 1")
    ), data


def test_an_excluded_case_is_scored_and_teaches_and_shows_nothing(site):
    profile, data = site
    (data / "study.yaml").write_text("reference: ref\nexclusions: {slide-004: Fold, slide-005: Fold}")
    first = run(profile, data).results
    assert (first.pair_facts[0].set_aside, first.tasks["er"].surrogate) == (2, True)
    assert {one.n for one in first.with_every_case if one.metric == "agreement"} == {24}

    features = data / "features"
    write_bag(features / "ref/slide-004.h5", make_bags(1, 7)[0][0])
    (features / "new/slide-004.h5").write_bytes((features / "ref/slide-004.h5").read_bytes())
    (features / "new/slide-005.h5").write_text("damaged")
    second = run(profile, data).results
    assert (second.pair_facts[0].set_aside, second.pair_facts[0].lost, second.flags) == (1, 1, ())
    for part in ("heads", "figures", "measurements", "exclusions"):
        assert getattr(second, part) == getattr(first, part)


@pytest.mark.parametrize("name", ["labels.csv", "study.yaml", "features/new/slide-003.h5", "../profile.yaml"])
def test_an_input_that_changes_while_the_heads_train_stops_the_run(site, monkeypatch, name):
    profile, data = site
    path, train_heads = data / name, train.train_heads

    def edit_and_train(*arguments):
        before = path.stat()
        path.write_bytes(path.read_bytes()[:-1] + b" ")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return train_heads(*arguments)

    monkeypatch.setattr(train, "train_heads", edit_and_train)
    outcome = run(profile, data)
    assert (outcome.code, outcome.folders) == (2, [])
    assert f"{path.name}: It changed while the command was running" in outcome.stderr
    assert not list(data.parent.glob("out/**/*.safetensors"))
