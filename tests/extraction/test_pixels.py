import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from tests.extraction.material import tissue
from validator.extraction.engine import largest_distance, probe_tile
from validator.extraction.pixels import resize, resize_by_matrices, sharpness, sharpness_by_tensors
from validator.profile import Tiling


def as_tensor(*tiles):
    return torch.from_numpy(np.stack(tiles)).permute(0, 3, 1, 2)


@pytest.mark.parametrize(("method", "mean_error"), [(resize, 0.05), (resize_by_matrices, 0.001)])
@pytest.mark.parametrize("shape", [(445, 445), (223, 223), (478, 423), (256, 300), (256, 256)])
def test_both_resizes_give_pillows_pixels(method, mean_error, shape):
    tile = tissue(0)[: shape[0], : shape[1]].copy()
    tile[40:60, 40:60], tile[60:80, 40:60] = 0, 255  # an edge that overshoots
    expected = np.asarray(Image.fromarray(tile).resize((256, 256), Image.Resampling.LANCZOS))
    error = np.abs(method(as_tensor(tile), 256)[0].permute(1, 2, 0).numpy().astype(int) - expected)
    assert error.mean() < mean_error
    assert error.max() <= 2


@pytest.mark.parametrize("method", [sharpness, sharpness_by_tensors])
def test_sharpness_is_the_variance_of_the_laplacian(method):
    checkers = np.repeat(np.indices((2048, 2048)).sum(0)[..., None] % 2 * 255, 3, 2).astype(np.uint8)
    assert method(as_tensor(checkers)).item() == pytest.approx(1020**2)
    tile = tissue(0)[:256, :256]
    luma = np.asarray(Image.fromarray(tile).convert("L"), float)
    assert method(as_tensor(tile)).item() == pytest.approx(ndimage.laplace(luma)[1:-1, 1:-1].var(), rel=1e-3)


def test_every_device_measures_the_same_sharpness():
    tiles = torch.from_numpy(np.random.default_rng(0).integers(256, size=(3, 3, 256, 256), dtype=np.uint8))
    torch.testing.assert_close(sharpness(tiles), sharpness_by_tensors(tiles), rtol=1e-12, atol=0)


def test_the_default_limit_keeps_real_tissue_and_drops_it_when_blurred(shared):
    fields = [np.asarray(Image.open(path).convert("RGB")) for path in shared.glob("data/plism/*/field1[34].webp")]
    blurred = [ndimage.gaussian_filter(field, (7, 7, 0)) for field in fields]  # 1.5 µm
    assert len(fields) == 14
    assert sharpness(resize(as_tensor(*fields), 256)).min() > Tiling().min_sharpness
    assert sharpness(resize(as_tensor(*blurred), 256)).max() < Tiling().min_sharpness


def test_the_probe_is_textured_and_needs_a_resize():
    assert probe_tile(256).shape == (448, 448, 3)
    assert sharpness(resize(as_tensor(probe_tile(256)), 256)).item() > 100


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[3, 4], [3, 4], [6, 8]], 0),
        ([[1, 0], [1, 1], [0, 1]], 1),
        ([[1, 0], [1, 1e-7]], 5e-15),  # half the angle squared
        ([[0, 0], [0, 0]], 0),
    ],
)
def test_largest_distance(rows, expected):
    assert largest_distance([np.array([row], np.float32) for row in rows]) == pytest.approx(expected, rel=1e-6, abs=0)
