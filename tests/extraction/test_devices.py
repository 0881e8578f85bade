"""The GPU's code, as far as it runs without one: on CPU tensors, and with torch's answers about CUDA replaced."""

import warnings
from collections import Counter

import numpy as np
import pytest
import torch

from tests.extraction.material import TILING, tissue
from validator.errors import InputError
from validator.extraction import choose_device, extract
from validator.extraction.batches import Station
from validator.extraction.cache import Cache
from validator.extraction.engine import Engine
from validator.runtime import devices
from validator.runtime.machine import Machine

CPU = torch.device("cpu")
TILES = np.stack([tissue(0)[111 + n : 222 + n, 111:222] for n in range(24)])


class Cramped:
    """An encoder on a device with room for `room` tiles."""

    def __init__(self, encoder, room, error=torch.OutOfMemoryError):
        self.encoder, self.room, self.error, self.sizes = encoder, room, error, []
        self.width = encoder.width

    def __call__(self, tiles):
        self.sizes.append(len(tiles))
        if len(tiles) > self.room:
            raise self.error
        return self.encoder(tiles)


def test_the_batch_backs_off_when_memory_runs_out(study):
    station = Station(CPU, [study.encoder], TILING)
    batch = station.staged(TILES[:4])
    expected = station.embed(batch, ["small"]).features["small"]
    cramped = station.encoders["small"] = Cramped(station.encoders["small"], room=1)
    for _ in range(2):
        np.testing.assert_allclose(station.embed(batch, ["small"]).features["small"], expected, atol=1e-5)
    assert cramped.sizes == [4, 2] + [1] * 8
    cramped.room = 0
    with pytest.raises(InputError, match="not enough memory on it for one tile"):
        station.embed(batch, ["small"])


@pytest.mark.parametrize(
    "words",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "GET was unable to find an engine to execute this computation",
    ],
)
def test_it_backs_off_for_the_cuda_libraries_too_and_for_nothing_else(study, words):
    station = Station(CPU, [study.encoder], TILING)
    cramped = station.encoders["small"] = Cramped(station.encoders["small"], 2, RuntimeError(words))
    assert len(station.embed(station.staged(TILES[:4]), ["small"]).features["small"]) == 4
    cramped.room, cramped.error = 1, RuntimeError("an illegal memory access")
    with pytest.raises(RuntimeError, match="illegal"):
        station.embed(station.staged(TILES[:4]), ["small"])


@pytest.fixture
def batches_of_four(monkeypatch):
    monkeypatch.setattr("validator.extraction.batches.TINY_CPU_BATCH", 4)


def test_every_slide_is_spread_evenly_over_the_devices(study, tmp_path, batches_of_four):
    with Engine([CPU] * 3, [study.encoder], TILING, Cache(tmp_path), workers=1) as engine:
        expected = engine.stations[0].embed(engine.stations[0].staged(TILES), ["small"]).features["small"]
        for station in engine.stations:
            station.encoders["small"] = Cramped(station.encoders["small"], room=99)
        corners = np.arange(48).reshape(24, 2)
        batches = list(engine.embed([(TILES[:8], corners[:8]), (TILES[8:], corners[8:])], ["small"], False, turn=0))
        for turn in range(3):  # slides of one batch
            list(engine.embed([(TILES[:3], corners[:3])], ["small"], False, turn))
        assert [Counter(station.encoders["small"].sizes) for station in engine.stations] == [{4: 2, 3: 1}] * 3
        assert engine.probes["small"].shape == (3, 24)
    np.testing.assert_allclose(np.concatenate([batch.features["small"] for batch, _ in batches]), expected, atol=1e-5)
    np.testing.assert_array_equal(np.concatenate([coords for _, coords in batches]), corners)


def test_reading_stays_a_bounded_distance_ahead(study, tmp_path, batches_of_four):
    read = []

    def endless():
        while True:
            read.append(4)
            yield TILES[:4], np.zeros((4, 2), np.int64)

    with Engine([CPU], [study.encoder], TILING, Cache(tmp_path), workers=2) as engine:
        for done, _ in zip(range(1, 30), engine.embed(endless(), ["small"], False, 0), strict=False):
            assert len(read) - done <= 3


def test_encoder_threads_use_one_core_each(study, tmp_path):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with Engine([CPU], [study.encoder], TILING, Cache(tmp_path), workers=2) as engine:
            assert {engine._pools[0].submit(torch.get_num_threads).result() for _ in range(8)} == {1}
            assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


TOO_OLD = "no kernel image is available for execution on the device"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def set_up(gpus=0, complaint=None, image=False, host_driver=False, faults=()):
        def is_available():
            if complaint:
                warnings.warn(complaint, stacklevel=1)
            return gpus > 0

        def ones(size, device):
            if fault := dict(faults).get(device.index):
                raise torch.AcceleratorError(f"CUDA error: {fault}\nFor debugging consider CUDA_LAUNCH_BLOCKING=1")
            return torch.tensor(1)

        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "NVIDIA L4")
        monkeypatch.setattr(devices, "_DRIVER", tmp_path / "absent")
        monkeypatch.setattr(devices, "_HOST_DRIVER", tmp_path if host_driver else tmp_path / "absent")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.delenv("VALIDATOR_IMAGE", raising=False)
        if image:
            monkeypatch.setenv("VALIDATOR_IMAGE", "1")

    return set_up


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({}, "No GPU was found"),
        ({"image": True}, "If the host has one, add --gpus all"),
        ({"image": True, "host_driver": True}, "the container was given no GPU"),
        ({"complaint": "CUDA initialization: The NVIDIA driver on your system is too old"}, "too old for CUDA 13.0"),
        ({"complaint": "CUDA driver version is insufficient"}, "driver to 580 or later, or use a build"),
        ({"gpus": 1, "faults": {0: TOO_OLD}}, "make image CUDA=12"),
        ({"gpus": 2, "faults": {0: TOO_OLD, 1: TOO_OLD}}, "does not support GPU 1"),
        ({"gpus": 1, "faults": {0: "out of memory"}}, "cannot be used: CUDA error: out of memory"),
    ],
)
def test_a_missing_gpu_is_explained(machine, facts, words):
    machine(**facts)
    found, note = choose_device("auto")
    assert found == [CPU]
    assert words in note
    with pytest.raises(InputError, match=words):
        choose_device("cuda")


def test_every_visible_gpu_is_used_unless_one_is_named(machine):
    machine(gpus=2)
    assert choose_device("auto") == ([torch.device("cuda:0"), torch.device("cuda:1")], "Using 2 × NVIDIA L4.")
    assert choose_device("CUDA:1")[0] == [torch.device("cuda:1")]
    assert choose_device("cpu")[0] == [CPU]
    for name, cause in (("cuda:2", "numbered 0 to 1"), ("gpu", "not a device")):
        with pytest.raises(InputError, match=cause):
            choose_device(name)


def test_a_gpu_that_cannot_compute_is_left_out_by_name(machine):
    machine(gpus=2, faults={0: TOO_OLD})
    found, note = choose_device("auto")
    assert found == choose_device("cuda:1")[0] == [torch.device("cuda:1")]
    assert "does not support GPU 0 (NVIDIA L4). Using NVIDIA L4." in note
    with pytest.raises(InputError, match="does not support GPU 0"):
        choose_device("cuda")


@pytest.mark.parametrize(("cores", "gib", "weights_gib", "expected"), [(4, 64, 0, 4), (64, 8, 4, 5), (64, 1, 0, 1)])
def test_workers_follow_the_limits(monkeypatch, cores, gib, weights_gib, expected):
    monkeypatch.setattr(devices, "cpu_count", lambda: cores)
    monkeypatch.setattr(devices, "memory_bytes", lambda: gib << 30)
    assert devices.default_workers(weights_gib << 30) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_features(study, tmp_path):
    result = extract(study.surveys, [study.encoder], TILING, Machine(tmp_path, device="cuda"))
    for ours, theirs in zip(result.outcomes.values(), study.result.outcomes.values(), strict=True):
        np.testing.assert_allclose(ours.bags["small"].mean, theirs.bags["small"].mean, atol=5e-3)
