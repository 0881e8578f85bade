"""Where corrections meet the output folder: those that study.yaml names, and those that earlier runs betray."""

from collections.abc import Mapping
from pathlib import Path

from validator.correction.apply import Saved, with_colour_tables
from validator.correction.saved import SavedCorrection, check_site, check_study, check_weights, named_files
from validator.errors import InputError
from validator.heads.description import FrozenHead
from validator.profile import Tiling
from validator.register.runs import origin_of
from validator.register.store import Register
from validator.runtime.files import read_start
from validator.study import Study
from validator.study.pseudonyms import pseudonyms_of

_MOST_BYTES = 64 << 20  # above the widest feature map


def refuse_colour_tables(study: Study) -> None:
    """`extract` applies no correction, and only one of colour cannot be applied to its features later."""
    for _, path in named_files(study):
        if path.suffix.lower() == ".cube":
            cause = "Features are extracted from the slides as they were scanned, with no colour table."
            raise InputError(path, cause, 'Use "validator run" on the slides, or remove "correction".')


def bind_corrections(study: Study, tiling: Tiling, heads: Mapping[str, FrozenHead], out: Path) -> tuple[Study, Saved]:
    """Return the study with its colour tables, and every correction that it names."""
    corrections = []
    for scanner, path in named_files(study):
        content = read_start(path, _MOST_BYTES)
        corrections.append(SavedCorrection.of(path, scanner, content, *origin_of(Register(out), path, content)))
    if not corrections:
        return study, ()
    check_study(corrections, study, tiling)
    check_weights(corrections, {task: head.weights_sha256 for task, head in heads.items()})
    check_site(corrections, pseudonyms_of(study, out / "private") if (out / "private").is_dir() else None)
    return with_colour_tables(study, corrections), tuple(corrections)
