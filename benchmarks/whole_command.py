"""`validator extract` against a plain loop of OpenSlide, Pillow and timm in fp32, and against the bare encoder.

    python -m benchmarks.whole_command [--model tiny|vit-l] [--precision auto] [--slides 4] [--size 32000]

Both are new processes with every core, so starting counts. The loop is given the tiles' corners, and writes no hashes.
The weights are random, which does not change the speed. It needs an idle machine.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
from safetensors.torch import save_file

from benchmarks.extraction import bare
from benchmarks.generated_slides import generate_slide
from validator.encoders import find_encoder
from validator.features import inspect_bag
from validator.profile import Tiling
from validator.slides import survey

MODELS = {"tiny": "test_vit.r160_in1k", "vit-l": "vit_large_patch16_224.augreg_in21k_ft_in1k"}
LOOP = """
import sys, numpy as np, openslide, timm, torch
from PIL import Image
model = timm.create_model(sys.argv[1], num_classes=0).eval()
prepare, side = timm.data.create_transform(**timm.data.resolve_model_data_config(model)), int(sys.argv[2])
for path in sys.argv[3:]:
    slide, corners, features = openslide.OpenSlide(path), np.load(path + ".npy").tolist(), []
    for start in range(0, len(corners), 32):
        tiles = [slide.read_region(at, 0, (side, side)).convert("RGB") for at in corners[start : start + 32]]
        with torch.inference_mode():
            features.append(model(torch.stack([prepare(tile.resize((256, 256), Image.LANCZOS)) for tile in tiles])))
    np.save(path + ".features.npy", torch.cat(features))
"""


def seconds(*arguments: object) -> tuple[float, float]:
    """Return a command's time by the clock, and its CPU time."""
    clock, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - clock, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=MODELS, default="tiny")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--slides", type=int, default=4)
    parser.add_argument(
        "--size", type=int, default=32_000, help="pixels a side; for vit-l on two cores, give about 12000"
    )
    options = parser.parse_args()
    model = MODELS[options.model]
    with tempfile.TemporaryDirectory() as scratch:
        data, weights, links, tiles = Path(scratch, "data"), Path(scratch, "model.safetensors"), [], 0
        save_file(timm.create_model(model).state_dict(), weights)
        (data / "slides" / "A").mkdir(parents=True)
        for seed in range(options.slides):
            path = generate_slide(data / "slides" / "A" / f"{seed}.svs", options.size, seed=seed)
            found = survey(path, Tiling())
            links.append(Path(scratch, path.name))
            links[-1].symlink_to(path)
            np.save(f"{links[-1]}.npy", found.positions())
            tiles += found.n_tiles
        plain = seconds(LOOP, model, found.tile_px[0], *links)
        flags = ("--data", data, "--out", Path(scratch, "out"), "--encoder", f"timm:{model}", "--weights", weights)
        flags += ("--precision", options.precision)
        ours = seconds("from validator.cli import main; main()", "extract", "--device", "cpu", *flags)
        precision = inspect_bag(next(Path(scratch, "out").glob("*/features/A/*.h5"))).precision
        alone = bare(replace(find_encoder(f"timm:{model}", weights), precision=precision), "cpu")
    print(f"{model}, {tiles:,} tiles. The command computes in {precision}.")
    for what, theirs, own, rate in zip(
        ("By the clock", "By CPU time"), plain, ours, (alone.clock, alone.cpu), strict=True
    ):
        ratios = (
            f"{theirs / own:.2f} times the loop, and {tiles / own / rate:.0%} of the bare encoder's {rate:.1f} tiles/s"
        )
        print(f"{what}: the loop {theirs:.1f} s, the command {own:.1f} s, which is {ratios}")
