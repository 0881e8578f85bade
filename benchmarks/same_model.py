"""How far other pipelines and other models lie from this product's features, on real tissue.

    python -m benchmarks.same_model [--encoder NAME]

The self-test's limit must lie between the two groups. The tiles are of PLISM fields (CC BY 4.0).
"""

import argparse
import io
import re
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from validator.encoders import EncoderChoice, find_encoder
from validator.selftest import same_model

FIELDS = Path(__file__).parents[2] / "shared" / "data" / "plism" / "AT2"
CLIP = {"mean": (0.481, 0.458, 0.408), "std": (0.269, 0.261, 0.276)}


def through_jpeg(tile: Image.Image, quality: int) -> Image.Image:
    tile.save(stored := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(stored)


def with_input(choice: EncoderChoice, **changes: object) -> EncoderChoice:
    entry = choice.entry.model_copy(update={"input": choice.entry.input.model_copy(update=changes)})
    return EncoderChoice(entry, choice.weights_path, choice.weights_sha256)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--encoder", default="timm:resnet18.a1_in1k")
    choice = find_encoder(parser.parse_args().encoder)
    tiles = [Image.open(path).convert("RGB").crop((0, 0, 448, 448)) for path in sorted(FIELDS.glob("*.webp"))[:12]]
    side, crop = choice.entry.input.resize, choice.entry.input.size

    def usual(tile: Image.Image) -> Image.Image:
        return tile.resize((256, 256))

    pipelines = {
        "The same: a bicubic resize": (choice, usual),
        "The same: one resize, to the encoder's size": (choice, lambda tile: tile.resize((side, side), Image.BILINEAR)),
        "The same: shrunk by a Hamming filter": (choice, lambda tile: tile.resize((256, 256), Image.HAMMING)),
        "Another: tiles kept as JPEG of quality 95": (choice, lambda tile: through_jpeg(usual(tile), 95)),
        "Another: tiles kept as JPEG of quality 75": (choice, lambda tile: through_jpeg(usual(tile), 75)),
        "Another: normalised by 0.5 and 0.5": (with_input(choice, mean=(0.5,) * 3, std=(0.5,) * 3), usual),
        "Another: CLIP's normalisation": (with_input(choice, **CLIP), usual),
        "Another: another crop": (with_input(choice, resize=crop if side > crop else crop + 32, crop=crop), usual),
        "Another: red and blue exchanged": (choice, lambda tile: Image.merge("RGB", usual(tile).split()[::-1])),
    }
    for name, (theirs, prepare) in pipelines.items():
        batch = torch.from_numpy(np.stack([np.asarray(prepare(tile)) for tile in tiles])).permute(0, 3, 1, 2)
        features = theirs.load(torch.device("cpu"))(batch).numpy()
        sample = same_model.Sample([np.asarray(tile) for tile in tiles], features, 256)
        same, found = same_model.same_model(sample, choice, "cpu")
        print(f"{name}: {re.findall(r'[0-9.]+%', found)[0]}, {'pass' if same else 'fail'}")
