"""What a CUDA device would be asked to do, on torch's fake tensors and with stand-ins for streams. No kernel runs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.extraction.material import TILING
from validator.diagnosis.embed import Embedder
from validator.encoders import find_encoder, find_entry, preprocessing
from validator.encoders.network import Network
from validator.extraction import pixels
from validator.extraction.batches import STREAMS_PER_GPU, Station
from validator.heads.abmil import SLICE_TILES, AbmilShape
from validator.heads.bags import LoadedBag
from validator.heads.train import HeadJob, Learner
from validator.profile import HeadTraining
from validator.registration.register import Store

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
KERNELS = ("CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional", "CompositeImplicitAutograd")


class OnlyBuiltInKernels(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "aten":
            assert any(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key) for key in KERNELS)
        if operator is torch.ops.aten.bmm.default:
            assert args[0].shape[2] > 1, "torch gives outer products to Triton, and the image has no C compiler"
        return operator(*args, **(kwargs or {}))


@contextmanager
def fake_gpu():
    """Inside, a tensor left on the CPU is an error, as it would be on a GPU."""
    if torch.version.cuda is None:
        pytest.skip("needs a CUDA build of torch")
    try:
        with FakeTensorMode(allow_non_fake_inputs=True), OnlyBuiltInKernels(), torch.no_grad():
            yield
    finally:
        pixels._weights.cache_clear()
        preprocessing._taps.cache_clear()


def on_gpu(module, inputs):
    moved = {name: tensor.to(GPU) for name, tensor in (*module.named_parameters(), *module.named_buffers())}
    return torch.func.functional_call(module, moved, (inputs,))


def test_the_fake_gpu_notices_a_stray_tensor():
    with fake_gpu(), pytest.raises(RuntimeError, match=r"same device|different devices"):
        torch.ones(2, device=GPU) + torch.ones(2)


@pytest.mark.parametrize("name", ["conch", "conch-v1.5", "virchow2"])
def test_a_tile_stays_on_the_gpu_from_its_pixels_to_its_features(name):
    entry = find_entry(name)
    entry = entry.model_copy(update={"architecture": entry.architecture.model_copy(update={"depth": 1})})
    network, prepare = Network(entry).eval(), preprocessing.Preprocessing(entry.input)
    for module in (network.trunk, network.pool):
        module.to_empty(device=CPU)
    with fake_gpu():
        tiles = pixels.resize(torch.empty(2, 445, 445, 3, dtype=torch.uint8).to(GPU).permute(0, 3, 1, 2), 256)
        assert pixels.sharpness(tiles).device == GPU
        features = on_gpu(network, on_gpu(prepare, tiles))
        assert (features.device, features.shape) == (GPU, (2, entry.width))


def test_a_head_learns_without_leaving_the_gpu(tmp_path, monkeypatch):
    generator, cross_entropy, losses = torch.Generator, Learner._cross_entropy, []

    def noted_loss(*given):
        losses.append(cross_entropy(*given))
        return 0.0  # a fake tensor has no value to add up

    def step_without_autograd(learner, summaries, label, each):
        learner._cross_entropy(torch.stack(summaries), label)
        for part in learner.head.parameters():
            part.grad = torch.empty_like(part)
        learner.optimiser.step()

    monkeypatch.setattr(torch, "Generator", lambda device=None: generator())  # a CUDA one needs the driver
    monkeypatch.setattr(Learner, "_step", step_without_autograd)  # and so does autograd's engine
    monkeypatch.setattr(Learner, "_cross_entropy", noted_loss)
    job = HeadJob(tmp_path / "head", AbmilShape(24, 16, 8, 2), 0, {0: 1}, {1: 1})
    with fake_gpu():
        learner = Learner(job, HeadTraining(), GPU)
        for index in (0, 1):  # one to learn from, and one for validation
            learner.take(index, LoadedBag(tmp_path, torch.empty(SLICE_TILES + 1, 24, device=GPU)))
        assert {tensor.device for tensor in (*learner.head.parameters(), *losses)} == {GPU}
    assert len(losses) == 2


def test_a_head_s_gradient_takes_only_kernels_that_a_gpu_has(tmp_path):
    if torch.version.cuda is None:
        pytest.skip("needs a CUDA build of torch")
    learner = Learner(HeadJob(tmp_path / "head", AbmilShape(24, 16, 8, 2), 0, {0: 1}, {}), HeadTraining(), CPU)
    before = [part.detach().clone() for part in learner.head.parameters()]
    with OnlyBuiltInKernels():
        learner.take(0, LoadedBag(tmp_path, torch.linspace(-1, 1, 24 * (SLICE_TILES + 1)).view(-1, 24)))
    assert len(learner.optimiser.state) == len(before)
    assert not all(map(torch.equal, before, learner.head.parameters()))


def test_a_batch_waits_for_the_memory_that_the_other_stream_holds(study, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    station = Station(CPU, [study.encoder], TILING)
    batch = station.staged(np.zeros((4, 64, 64, 3), np.uint8))
    station.is_gpu = True
    for stream in range(STREAMS_PER_GPU):
        station._streams.put(stream)
    memory, refused, sizes = threading.Lock(), threading.Event(), []

    def takes_all_memory(tiles):
        sizes.append(len(tiles))
        if not memory.acquire(blocking=False):
            refused.set()
            raise torch.OutOfMemoryError
        assert refused.wait(30)
        threading.Event().wait(0.1)
        memory.release()
        return torch.zeros(len(tiles), 24)

    takes_all_memory.width = 24
    station.encoders["small"] = takes_all_memory
    with ThreadPoolExecutor(2) as pool:
        assert [len(done.sharp) for done in pool.map(station.embed, [batch] * 3, [["small"]] * 3)] == [4] * 3
    assert sizes == [4] * 4


def test_the_diagnosis_keeps_two_precisions_of_one_encoder_apart(study, tmp_path, monkeypatch):
    half = tmp_path / "half.yaml"
    half.write_text(study.encoder.weights_path.with_suffix(".yaml").read_text() + "precision: fp16\n")
    monkeypatch.setattr("validator.diagnosis.embed.choose_device", lambda name: ([GPU], ""))
    found = []
    for value, encoder in enumerate([study.encoder, find_encoder(str(half), study.encoder.weights_path)]):
        assert encoder.fingerprint == study.encoder.fingerprint
        monkeypatch.setattr(Embedder, "_embed_all", lambda self, tiles, value=value: np.array([value]))
        found += Embedder(encoder, TILING, "cuda", Store(tmp_path)).vectors(list, "the same tiles").tolist()
    assert found == [0, 1]
