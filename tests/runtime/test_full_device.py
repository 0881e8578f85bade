"""Extraction, training and scoring all know a full GPU, by whichever library says so."""

import pytest
import torch

from tests.extraction.material import TILING, small_encoder
from validator.encoders.network import Network
from validator.errors import InputError
from validator.extraction.batches import Station
from validator.heads import score
from validator.heads.bags import head_threads

CPU = torch.device("cpu")
FULL = [
    torch.OutOfMemoryError(),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
]


def raising(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize("error", FULL)
def test_a_full_device_is_named_wherever_it_is_met(error, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="memory on it for the heads"), head_threads(CPU, 1) as each:
        list(each(raising(error), [0]))

    monkeypatch.setattr(score, "LOADERS", [raising(error)])
    with pytest.raises(InputError, match="memory on it for the heads"):
        score.load_head(tmp_path / "head.safetensors")

    encoder = small_encoder(tmp_path, "small", 0)
    monkeypatch.setattr(Network, "forward", raising(error))
    with pytest.raises(InputError, match="memory on it for the weights"):
        Station(CPU, [encoder], TILING)


def test_another_fault_is_not_taken_for_it():
    with pytest.raises(RuntimeError, match="illegal"), head_threads(CPU, 1) as each:
        list(each(raising(RuntimeError("an illegal memory access")), [0]))
