"""The measurements of embeddings and of tissue."""

from functools import partial

import numpy as np

from validator import metrics
from validator.measurement.observations import Observations, analysed, count_patients, embedded
from validator.measurement.recording import Recorder
from validator.results.verdict import Measurement

_OF_A_PAIR = {
    "cosine_distance": metrics.cosine_distance,
    "distance_ratio": metrics.distance_ratio,
    "match_rate": metrics.match_rate,
    "match_rate_30": metrics.match_rate_30,
    "mantel": metrics.mantel,
}


def of_pair(observations: Observations, pair: tuple[str, str], recorder: Recorder) -> list[Measurement]:
    if not observations.embeddings.keys() >= set(pair):
        return []
    cases = embedded(observations, pair)
    arguments = (*(observations.embeddings[scanner][cases] for scanner in pair), observations.patients[cases])
    computations = {name: partial(function, *arguments) for name, function in _OF_A_PAIR.items()}
    return recorder.all_of(computations, pair, count_patients(observations, cases))


def of_scanner(observations: Observations, scanner: str, recorder: Recorder) -> list[Measurement]:
    if scanner not in observations.embeddings:
        return []
    cases = embedded(observations, (scanner,))
    spread = partial(
        metrics.intra_scanner_distance, observations.embeddings[scanner][cases], observations.patients[cases]
    )
    return recorder.all_of({"intra_scanner_distance": spread}, (scanner,), count_patients(observations, cases))


def of_all(observations: Observations, scanners: tuple[str, ...], recorder: Recorder) -> list[Measurement]:
    if not observations.embeddings.keys() >= set(scanners):
        return []
    cases = embedded(observations, scanners)
    iok = partial(
        metrics.iok, [observations.embeddings[name][cases] for name in scanners], observations.patients[cases]
    )
    return recorder.all_of({"iok": iok}, scanners, count_patients(observations, cases))


def of_tissue(observations: Observations, pair: tuple[str, str], recorder: Recorder) -> list[Measurement]:
    if not observations.tissue_mm2.keys() >= set(pair):
        return []
    first, second = (observations.tissue_mm2[scanner] for scanner in pair)
    cases = analysed(observations, pair) & np.isfinite(first) & np.isfinite(second)
    ratio = partial(metrics.tissue_ratio, first[cases], second[cases], observations.patients[cases], seed=recorder.seed)
    return recorder.all_of({"tissue_ratio": ratio}, pair, count_patients(observations, cases))
