"""The model under test, as its records name it."""

from collections.abc import Iterable, Mapping

from validator.encoders import EncoderChoice
from validator.features import Bag
from validator.heads.description import FrozenHead
from validator.profile import Tiling
from validator.results.model import CLOSED, ModelRecord, encoder_parts
from validator.study import StudyConfig
from validator.study.pseudonyms import Pseudonyms


def closed_product(config: StudyConfig, names: Pseudonyms, tasks: Iterable[str]) -> ModelRecord:
    return ModelRecord.of(CLOSED, **_declared(config, names), tasks=tasks)


def model_yet_unknown(config: StudyConfig, names: Pseudonyms, tasks: Iterable[str]) -> ModelRecord:
    """Before the scans, nothing may show whether the laboratory will bring scores or features."""
    return ModelRecord.of({}, **_declared(config, names), tasks=tasks)


def encoder_model(
    config: StudyConfig,
    names: Pseudonyms,
    tasks: Iterable[str],
    tiling: Tiling,
    heads: Mapping[str, FrozenHead],
    source: EncoderChoice | Bag | None,
    stated_encoder: str | None,
) -> ModelRecord:
    """`source` is the encoder that runs here, or one of the feature files once they have been opened.

    Heads that a run trained only stand in for a model, so they are no part of it.
    """
    deployed = {
        task: (head.weights_sha256, head.description.combine or "separate")
        for task, head in heads.items()
        if not head.description.surrogate
    }
    made_for = [head.description.encoder.name for head in heads.values()]
    own_name = source.encoder_name if isinstance(source, Bag) else source.name if source else None
    name = next(filter(None, [own_name, stated_encoder, *made_for]), None)
    if source is None:
        parts = encoder_parts(None, deployed)
    else:
        used_tiling = source.tiling if isinstance(source, Bag) else tiling
        parts = encoder_parts(used_tiling, deployed, fingerprint=source.fingerprint, features=name)
    return ModelRecord.of(parts, **_declared(config, names), encoder=name, tasks=tasks)


def _declared(config: StudyConfig, names: Pseudonyms) -> dict[str, str | None]:
    stated = {"product": config.product, "version": config.product_version}
    return {key: text and names.withhold(text) for key, text in stated.items()}
