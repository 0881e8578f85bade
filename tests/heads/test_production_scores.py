import numpy as np
import pytest
import safetensors.numpy
import yaml
from scipy.special import expit

from tests.pipeline.sites import write_bag, write_table
from validator.errors import InputError
from validator.features import inspect_bag
from validator.heads.frozen import bind_heads
from validator.heads.predict import HeadSettings, predict
from validator.heads.score import Ensemble, Member, tile_spreads
from validator.profile import load_profile
from validator.runtime.machine import Machine
from validator.study import load_study

LOGITS = np.linspace(-1.5, 1.5, 8)
SIDES = (-1) ** np.arange(8)


def predicted(folder, tiles, production, logits=LOGITS, **keys):
    """A probe reads the first feature, whose tiles lie 1 above and below the slide's logit by turns."""
    for number, logit in enumerate(logits):
        bag = (logit + (-1) ** np.arange(tiles))[:, None] * [1, 1] if tiles else [logit, 1]
        write_bag(folder / f"features/ref/s{number}.h5", bag)
    safetensors.numpy.save_file({"weight": np.float32([[1, 0]])}, folder / "probe.safetensors")
    write_table(folder / "production.csv", "slide_id,score", [(f"s{n}", score) for n, score in enumerate(production)])
    head = {"task": "er", "classes": ["negative", "positive"], "encoder": {}, "tiling": None}
    head |= {"weights": "probe.safetensors", "production_scores": "production.csv"}
    (folder / "er.yaml").write_text(yaml.safe_dump(head | keys))
    (folder / "study.yaml").write_text("reference: ref\nhead: er.yaml\n")
    loaded = load_profile("breast-er")
    study, _, heads = bind_heads(load_study(folder, loaded.profile), loaded)
    settings = HeadSettings(
        frozen=heads, training=loaded.profile.heads, seed=0, out=folder, machine=Machine(folder, "cpu")
    )
    return predict(study, {scan: inspect_bag(scan.path) for scan in study.scans}, None, settings)


def test_what_another_grid_does_to_small_scans_passes_with_a_warning(tmp_path):
    found = predicted(tmp_path, 24, expit(LOGITS) + 0.033 * SIDES)
    assert (found.heads[0].reproduced_scores, found.heads[0].reproduction_error) == (8, pytest.approx(0.033, abs=1e-6))
    assert "reproduced only to within 0.033" in found.warnings[-1]
    assert "reproduced" not in " ".join(predicted(tmp_path, 24, expit(LOGITS) + 0.01).warnings)


@pytest.mark.parametrize(
    ("tiles", "production", "keys", "message"),
    [
        (24, expit(-LOGITS), {}, "another order of the classes"),
        (24, expit(-LOGITS / 10), {"logits": LOGITS / 6}, "another order of the classes"),
        (24, expit(LOGITS) + 0.06, {}, "to one side"),
        (24, expit(LOGITS + 2 * np.eye(8)[3]), {}, "cannot move a score that far"),
        (10_000, expit(LOGITS) + 0.04 * SIDES, {}, "cannot move a score that far"),
        (None, expit(LOGITS) + 0.025 * SIDES, {}, "cannot move a score that far"),
        (24, expit(LOGITS) + 0.033 * SIDES, {"tolerance": 0.03}, "the tolerance is 0.03"),
    ],
)
def test_what_it_cannot_do_stops_the_run(tmp_path, tiles, production, keys, message):
    with pytest.raises(InputError, match=message):
        predicted(tmp_path, tiles, production, **keys)


def test_the_spread_over_halves_is_the_standard_error_of_a_mean(tmp_path):
    write_bag(tmp_path / "bag.h5", values := np.random.default_rng(0).normal(0, 3, (100, 1)))
    safetensors.numpy.save_file({"weight": np.ones((1, 1))}, tmp_path / "mean.safetensors")
    ensemble = Ensemble([Member(tmp_path / "mean.safetensors", 0)], [0], output="value")
    spread, _ = tile_spreads(ensemble, [inspect_bag(tmp_path / "bag.h5")], 500)
    assert spread.item() == pytest.approx(values.std(ddof=1) / 10, rel=0.1)
