from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score

from tests.heads.reference import ReferenceHead
from validator.features import inspect_bag, read_features
from validator.heads import bags as bag_module
from validator.heads import train as training
from validator.heads.abmil import Abmil
from validator.heads.learner import Learner, derived_seed
from validator.heads.score import score_bags
from validator.heads.surrogates import TrainingSet, ensemble_of, plan_heads
from validator.heads.train import Group, train_group, train_heads
from validator.profile import HeadTraining, Task
from validator.runtime.machine import Machine

SMALL = HeadTraining(splits=2, max_epochs=6, hidden_width=16, attention_width=8, learning_rate=0.01)
SAMPLED = SMALL.model_copy(update={"max_epochs": 3, "tiles_per_step": 400})


def cohort_of(folder, count, seed, tiles=(10, 30)):
    """Two slides a patient. A positive bag differs in three of its tiles, which attention has to find."""
    rng, bags = np.random.default_rng(seed), {}
    labels = {f"s{number:03}": number // 2 % 2 for number in range(count)}
    for slide, label in labels.items():
        features = rng.standard_normal((rng.integers(*tiles), 8)).astype(np.float32)
        features[:3, 0] += 5 * label
        with h5py.File(folder / f"{slide}.h5", "w") as file:
            file["features"] = features
        bags[slide] = inspect_bag(folder / f"{slide}.h5")
    return TrainingSet({slide: f"p{int(slide[1:]) // 2}" for slide in labels}, {"er": labels}, bags)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return cohort_of(tmp_path_factory.mktemp("training"), 60, 0)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return cohort_of(tmp_path_factory.mktemp("large"), 12, 0, (500, 900))


def group_of(cohort, cache, settings=SMALL, **options):
    planned = plan_heads("er", Task(), cohort, settings, 0, cache, cross_validate=False)
    return Group([head.job for head in planned], list(cohort.bags.values()), settings, 0, "cpu", **options)


def scores_of(planned, cohort, unseen):
    train_heads(Group([head.job for head in planned], list(cohort.bags.values()), SMALL, 0, "cpu"))
    bags, patients = list(unseen.bags.values()), list(unseen.patients.values())
    return score_bags({"er": ensemble_of(planned)}, {"a": bags}, patients)["er"]["a"]


def trained(group):
    train_group(group)
    return [job.path.read_bytes() for job in group.jobs]


@pytest.mark.parametrize("bags", ["cohort", "large"])
def test_training_follows_autograd_and_adam_step_for_step(bags, request, tmp_path):
    cohort = request.getfixturevalue(bags)
    settings = SMALL.model_copy(update={"splits": 1, "max_epochs": 1, "dropout": 0, "weight_decay": 0.01})
    group = group_of(cohort, tmp_path, settings)
    train_group(group)

    (job,) = group.jobs
    head, start = ReferenceHead(8, 16, 8), Abmil(job.shape, torch.device("cpu"))
    start.initialise(job.seed)
    head.load_state_dict(start.state_dict())
    optimiser = torch.optim.Adam(head.parameters(), lr=0.01, weight_decay=0.01)
    for index in np.random.default_rng(derived_seed(0, "order", 0)).permutation(len(group.bags)):
        if index in job.training:
            optimiser.zero_grad()
            head.loss(torch.from_numpy(read_features(group.bags[index].path)), job.training[index]).backward()
            optimiser.step()
    cancelled = {"attention_score.bias": 0}  # by the softmax, so its gradient is rounding alone
    stored = safetensors.torch.load_file(job.path)
    torch.testing.assert_close(stored | cancelled, dict(head.state_dict()) | cancelled, atol=2e-4, rtol=0)


def test_heads_learn_a_signal_that_sits_in_a_few_tiles(cohort, tmp_path):
    planned = plan_heads("er", Task(), cohort, SMALL, 0, tmp_path, cross_validate=False)
    unseen = cohort_of(tmp_path, 40, 1)
    scores = scores_of(planned, cohort, unseen)
    assert scores.shape == (2, 40, 2)
    assert all(roc_auc_score(list(unseen.labels["er"].values()), head[:, 1]) > 0.9 for head in scores)


def test_cross_validation_cannot_learn_labels_that_are_noise(cohort, tmp_path):
    """Each patient's two slides are one bag here, so any leak between folds would be memorised."""
    rng = np.random.default_rng(0)
    by_patient = {patient: int(rng.integers(2)) for patient in cohort.patients.values()}
    labels = {slide: by_patient[patient] for slide, patient in cohort.patients.items()}
    bags = {slide: cohort.bags[f"s{int(slide[1:]) // 2 * 2:03}"] for slide in cohort.bags}
    noise = TrainingSet(cohort.patients, {"er": labels}, bags)
    planned = plan_heads("er", Task(), noise, SMALL, 0, tmp_path, cross_validate=True)
    patients = list(noise.patients.values())
    for head in planned:
        assert not head.scored & {patients[index] for index in [*head.job.training, *head.job.validation]}

    scores = scores_of(planned, noise, noise)
    assert (len(planned), scores.shape) == (10, (2, 60, 2))
    assert roc_auc_score(list(labels.values()), scores[..., 1].mean(0)) < 0.7


def test_a_head_is_the_same_whatever_the_threads_the_memory_and_its_company(large, tmp_path):
    together = trained(group_of(large, tmp_path / "a", SAMPLED, workers=2))
    assert trained(group_of(large, tmp_path / "b", SAMPLED, workers=1, budget_bytes=6000)) == together
    group = group_of(large, tmp_path / "c", SAMPLED)
    assert trained(replace(group, jobs=group.jobs[1:])) == together[1:]


def test_each_step_takes_a_fresh_sample_that_all_heads_share_and_validation_a_fixed_one(large, tmp_path, monkeypatch):
    seen, take = defaultdict(set), Learner.take

    def watched(learner, index, bag):
        whole = read_features(bag.path)
        assert len(bag.features.unique(dim=0)) == 400
        assert np.isin(bag.features[:, 1], whole[:, 1]).all()
        seen[index, index in learner.job.training].add(bag.features.numpy().tobytes())
        take(learner, index, bag)

    monkeypatch.setattr(Learner, "take", watched)
    train_group(group_of(large, tmp_path, SAMPLED))
    assert {(learning, len(samples)) for (_, learning), samples in seen.items()} == {(True, 3), (False, 1)}


def test_fewer_heads_are_held_under_a_lower_memory_limit(cohort, tmp_path, monkeypatch):
    held, lessons = [], training._lessons
    monkeypatch.setattr(training, "_lessons", lambda some, *rest: held.append(len(some)) or lessons(some, *rest))
    settings = SMALL.model_copy(update={"splits": 5, "max_epochs": 1})
    train_group(group_of(cohort, tmp_path, settings, budget_bytes=2 * 2 * 16 * (8 + 2 * 8) * 16))
    assert held == [2, 2, 1]


def test_bags_beyond_the_budget_are_streamed_and_not_kept(cohort):
    store = bag_module.BagStore(list(cohort.bags.values()), torch.device("cpu"), 12_000)
    blocks = list(store.blocks(range(60)))
    assert [index for block in blocks for index in block] == list(range(60))
    assert max(sum(bag.features.nbytes for bag in block.values()) for block in blocks) <= 2000
    assert 5000 < sum(bag.features.nbytes for bag in store.kept.values()) <= 6000


@pytest.mark.parametrize("steps", [27, 46])
def test_training_that_is_cut_within_an_epoch_resumes_there_to_the_same_heads(large, tmp_path, monkeypatch, steps):
    whole = trained(group_of(large, tmp_path / "whole", SAMPLED))
    monkeypatch.setattr(training, "SAVE_EVERY_S", 0)
    group, counted = group_of(large, tmp_path / "cut", SAMPLED), []

    def stop(done):
        counted.append(done)
        if sum(counted) == steps:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_group(group, stop)
    counted.clear()
    train_group(group, counted.append)
    assert (steps - counted[0], sum(counted)) in {(1, 2 * 3 * 12), (2, 2 * 3 * 12)}
    assert [job.path.read_bytes() for job in group.jobs] == whole


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_state_that_was_cut_short_starts_the_head_again(cohort, tmp_path, share):
    learner = Learner(group_of(cohort, tmp_path).jobs[0], SMALL, torch.device("cpu"))
    learner.epoch = 3
    learner.save_state()
    whole = learner.state_path.read_bytes()
    learner.state_path.write_bytes(whole[: int(share * len(whole))])
    assert Learner(learner.job, SMALL, torch.device("cpu")).epoch == 0


def test_a_clusters_workers_train_on_the_device_that_they_find(cohort, tmp_path, monkeypatch):
    cluster = SimpleNamespace(run=lambda function, jobs: enumerate(map(function, jobs)))
    monkeypatch.setattr(training, "connect", lambda address, progress: nullcontext(cluster))
    monkeypatch.setattr(training, "first_device", {"cuda": "cuda:1"}.get)
    devices = []
    monkeypatch.setattr(training, "train_group", lambda group: devices.append(group.device))
    train_heads(group_of(cohort, tmp_path), Machine(tmp_path, "cuda", scheduler="scheduler"))
    assert devices == ["cuda:1"]


def test_only_missing_or_damaged_heads_are_trained_again(cohort, tmp_path):
    group = group_of(cohort, tmp_path)
    assert train_heads(group) == 2
    assert train_heads(group) == 0
    good = group.jobs[0].path.read_bytes()
    group.jobs[0].path.write_bytes(good[:-1] + b"!")
    assert train_heads(group) == 1
    assert group.jobs[0].path.read_bytes() == good


@pytest.mark.parametrize(
    ("best_epoch", "epoch", "finished"),
    [(1, 49, False), (1, 50, True), (40, 59, False), (40, 60, True), (199, 200, True)],
)
def test_early_stopping_waits_for_epoch_50_and_20_epochs_without_gain(cohort, tmp_path, best_epoch, epoch, finished):
    learner = Learner(group_of(cohort, tmp_path).jobs[0], HeadTraining(), torch.device("cpu"))
    learner.best_epoch, learner.epoch = best_epoch, epoch
    assert learner.finished == finished


def test_no_head_is_planned_where_a_class_is_missing(cohort, tmp_path):
    one_class = replace(cohort, labels={"er": dict.fromkeys(cohort.bags, 1)})
    assert plan_heads("er", Task(), one_class, SMALL, 0, tmp_path, cross_validate=False) == []
    assert plan_heads("pr", Task(), cohort, SMALL, 0, tmp_path, cross_validate=True) == []
