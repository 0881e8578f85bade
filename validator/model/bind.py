"""The model under test: finding its encoders, and checking that they, the heads and any feature files fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from validator.encoders import EncoderChoice, find_encoder
from validator.errors import InputError, Problem, ScanError
from validator.features import Bag, TileSize
from validator.heads.description import FrozenHead
from validator.heads.frozen import FeatureSource, check_heads
from validator.profile import Tiling
from validator.study import Scan, Study, StudyConfig

Heads = Mapping[str, FrozenHead]


class NoEncoderError(InputError):
    """It stops a run. For `check` it is a warning, since slides are often checked before the weights arrive."""


def find_encoders(study: Study, heads: Heads, names: Sequence[str], weights: Path | None) -> tuple[EncoderChoice, ...]:
    """Return the encoders that `names`, study.yaml or the heads ask for. Only slides need any."""
    if study.kind != "slides":
        _refuse_needing_encoders(study, names)
        return ()
    return named_encoders(study.root, study.config, heads, names, weights)


def named_encoders(
    root: Path, config: StudyConfig, heads: Heads, names: Sequence[str], weights: Path | None
) -> tuple[EncoderChoice, ...]:
    if names:
        found = [find_encoder(name, weights) for name in names]
    elif name := config.encoder or next((head.description.encoder.name for head in heads.values()), None):
        found = [find_encoder(name, weights, base=root)]
    else:
        fix = 'Give --encoder NAME, or "encoder:" in study.yaml. "validator encoders" lists the names.'
        raise NoEncoderError("--encoder", "Slides need an encoder, and none is named.", fix)
    if len({encoder.slug for encoder in found}) < len(found):
        raise InputError("--encoder", "Two of the encoders have the same name.", "Name each encoder once.")
    return tuple(found)


def _refuse_needing_encoders(study: Study, names: Sequence[str]) -> None:
    if study.training and study.training.kind == "slides":
        cause = "It holds slides, and the study holds features: heads must learn from features made the same way."
        raise InputError(study.root / "training", cause, "Extract them with the same tool and encoder.")
    if len(names) > 1:
        cause = f"Several encoders need slides, and this folder holds {study.kind}."
        raise InputError("--encoder", cause, 'Run each folder on its own, then "validator compare" the reports.')


def try_encoder(encoder: EncoderChoice, heads: Heads) -> None:
    """Load its weights, and check that the heads take its features."""
    import torch

    replace(encoder, precision="fp32").load(torch.device("cpu"))
    check_heads(heads, FeatureSource.of(encoder))


def unpublished_weights(encoders: Sequence[EncoderChoice]) -> Iterator[Problem]:
    for encoder in encoders:
        if encoder.published is False:
            cause = f"Its SHA-256 is not the one published for {encoder.name}, and page one will say so."
            fix = "Download it again, unless these are the weights that you deploy."
            yield Problem(str(encoder.weights_path), None, cause, fix, "warning")


def check_tile_sizes(files: Mapping[Scan, Bag | ScanError], heads: Heads, of_slides: Tiling | None) -> None:
    """Feature files must be of the tiles that the heads were made for, and that the study's slides are cut into."""
    tilings = [(f"the head {head.path.name} was made for", head.description.tiling) for head in heads.values()]
    sizes = {bag.tile_size: bag.path for bag in files.values() if isinstance(bag, Bag) and bag.tile_size}
    for whose, tiling in (*tilings, ("the study's slides are cut into", of_slides)):
        for size, path in sizes.items():
            if tiling and not size.fits(wanted := TileSize.of(tiling.size_px, tiling.mpp)):
                cause = f"Its tiles are {size}, and {whose} tiles {wanted}."
                fix = "Extract the features again with that tiling, or use a head or profile made for theirs."
                raise InputError(path, cause, fix)


def check_imported(
    files: Mapping[Scan, Bag | ScanError], heads: Heads, encoders: Sequence[EncoderChoice], stated_encoder: str | None
) -> None:
    """Feature files must fit the frozen heads; training features beside slides must fit the encoder."""
    bags = [bag for bag in files.values() if isinstance(bag, Bag)]
    if not bags:
        return
    bag = next((bag for bag in bags if bag.fingerprint), bags[0])
    check_heads(heads, FeatureSource.of(bag, stated_encoder), bags)
    for encoder in encoders:
        if bag.width != encoder.width or bag.fingerprint not in (None, encoder.fingerprint):
            cause = f"These training features were not made by {encoder.name}, which embeds the study's slides."
            raise InputError(bag.path, cause, "Extract the training cohort with it, or supply training/slides/.")
