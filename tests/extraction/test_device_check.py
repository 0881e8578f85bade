"""A GPU is held against the CPU before it is trusted. Here a second CPU station stands in for it."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.extraction.material import TILING, tissue
from validator.encoders.encoder import Encoder
from validator.errors import InputError
from validator.extraction import device_check, extract, tile_embedder
from validator.heads.abmil import Abmil, AbmilShape
from validator.heads.bags import LoadedBag
from validator.heads.score import Member, hold_against_cpu
from validator.runtime.machine import Machine

FAULTS = {
    "rows in another order": lambda features: features.roll(1, 0),
    "another scale": lambda features: features * 1.1,
    "the last row of a full batch": lambda features: torch.cat([features[:3], 0 * features[3:]]),
}


@pytest.fixture
def stand_in(monkeypatch):
    """Make the check due on a CPU, with `fault` in the device's encoders alone. Return the batches that it saw."""
    original, judge, embed, seen = (
        device_check.DeviceCheck.__init__,
        device_check.errors_against_cpu,
        Encoder.__call__,
        [],
    )

    def set_up(fault):
        faulty = []

        def due(check, stations, choices):
            original(check, stations, choices)
            check.due = True
            faulty.extend(stations[0].encoders.values())

        def call(encoder, tiles):
            return fault(embed(encoder, tiles)) if encoder in faulty else embed(encoder, tiles)

        monkeypatch.setattr(device_check.DeviceCheck, "__init__", due)
        monkeypatch.setattr(device_check, "errors_against_cpu", lambda *given: seen.append(given[2]) or judge(*given))
        monkeypatch.setattr(Encoder, "__call__", call)
        return seen

    return set_up


def test_a_sound_device_is_checked_once_on_the_slides_own_tiles(study, stand_in, tmp_path):
    seen = stand_in(lambda features: features.bfloat16().float())
    done = extract(study.surveys, [study.encoder], TILING, Machine(tmp_path, device="cpu", workers=2))
    assert done.work["slides_extracted"] == len(study.surveys)
    (tiles,) = seen
    assert tiles[0].shape == (111, 111, 3)
    assert not np.array_equal(tiles[0], tiles[1])


def test_a_wrong_device_stops_the_run_before_any_features_are_kept(study, stand_in, tmp_path):
    seen = stand_in(FAULTS["another scale"])
    with pytest.raises(InputError, match=r"differ from the CPU's by 10\.0%"):
        extract(study.surveys, [study.encoder], TILING, Machine(tmp_path, device="cpu", workers=2))
    assert len(seen) == 1
    assert not list(tmp_path.rglob("*.h5"))


@pytest.mark.parametrize("fault", FAULTS)
def test_the_diagnosis_checks_its_device_too(study, stand_in, fault):
    stand_in(FAULTS[fault])
    tiles = [tissue(0)[start : start + 111, 200:311] for start in (0, 60, 200, 500)]
    with pytest.raises(InputError, match="differ from the CPU's"):
        tile_embedder(study.encoder, TILING, "cpu")(tiles)


def test_a_head_is_held_against_the_cpu(tmp_path):
    head = Abmil(AbmilShape(24, 16, 8, 2), torch.device("cpu"))
    head.initialise(0)
    member, bag = Member(tmp_path / "head.safetensors", 0), LoadedBag(tmp_path, torch.eye(24))
    save_file(head.state_dict(), member.path)
    hold_against_cpu(member, head, bag, "cuda:1")
    head.classifier.bias.data += 0.05
    with pytest.raises(InputError, match=r"cuda:1: A head's output on it differs from the CPU's by 0\.05"):
        hold_against_cpu(member, head, bag, "cuda:1")
