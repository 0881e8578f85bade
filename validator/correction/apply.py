"""Applying saved corrections, each where it acts: on a scan's tiles, on its features, or on its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from validator.correction.fits import FeatureMap, HeadRecalibrations
from validator.correction.saved import SavedCorrection
from validator.correction.trials import CaseMaps, Rescore, with_scores
from validator.features import Bag
from validator.features.corrected import corrected_bag
from validator.heads.predict import ByScanner, Predictions
from validator.measurement import Observations
from validator.measurement.copies import find_copies
from validator.measurement.facts import pair_facts
from validator.results.verdict import PairFacts
from validator.slides import Survey
from validator.slides.colour_table import ColourTable
from validator.study import Scan, Study

Saved = Sequence[SavedCorrection]


def with_colour_tables(study: Study, corrections: Saved) -> Study:
    tables = {one.scanner: one.fit for one in corrections if isinstance(one.fit, ColourTable)}

    def given_tables(scans: Sequence[Scan]) -> tuple[Scan, ...]:
        return tuple(replace(scan, colour=tables.get(scan.scanner or "")) for scan in scans)

    return replace(study, scans=given_tables(study.scans), set_aside=given_tables(study.set_aside))


def feature_maps(corrections: Saved) -> dict[str, FeatureMap]:
    return {one.scanner: one.fit for one in corrections if isinstance(one.fit, FeatureMap)}


def corrected_bags(bags: Mapping[Scan, Bag], corrections: Saved) -> dict[Scan, Bag]:
    corrected = dict(bags)
    for one in corrections:
        if isinstance(one.fit, FeatureMap):
            corrected |= {
                scan: corrected_bag(bag, one.fit, one.sha256)
                for scan, bag in bags.items()
                if scan.scanner == one.scanner
            }
    return corrected


def corrected_observations(given: Observations, corrections: Saved) -> Observations:
    """`given` has the embeddings of the bags as they came, and the scores of the corrected ones."""
    embeddings, tasks = dict(given.embeddings), dict(given.tasks)
    for one in corrections:
        if isinstance(one.fit, FeatureMap):
            embeddings[one.scanner] = one.fit(embeddings[one.scanner])
        elif isinstance(one.fit, HeadRecalibrations):
            task = tasks[name := str(one.made.task)]
            tasks[name] = with_scores(task, {one.scanner: one.fit(task.probabilities[one.scanner])})
    return replace(given, embeddings=embeddings, tasks=tasks)


def rescorer(study: Study, bags: Mapping[Scan, Bag], predictions: Predictions) -> Rescore | None:
    """Return a way to carry a trial's maps through the run's heads, if it has any."""
    rescore, places = predictions.rescore, {slide_id: case for case, slide_id in enumerate(study.slide_ids)}
    if rescore is None:
        return None

    def scores(maps: CaseMaps) -> dict[str, ByScanner]:
        own = {
            scan: fits[places[scan.slide_id]] for name, fits in maps.items() for scan in bags if scan.scanner == name
        }
        return rescore({scan: corrected_bag(bags[scan], fit, "trial") for scan, fit in own.items()})

    return scores


def digests_beneath(digests: Mapping[Scan, str], surveys: Mapping[Scan, Survey]) -> dict[Scan, str]:
    """Give a recoloured scan the digest of another with the same pixels, which its features no longer betray."""
    plain = {(scan.slide_id, survey.preview_jpeg): digests[scan] for scan, survey in surveys.items() if not scan.colour}
    recoloured = {scan: (scan.slide_id, survey.preview_jpeg) for scan, survey in surveys.items() if scan.colour}
    return {**digests, **{scan: plain.setdefault(key, digests[scan]) for scan, key in recoloured.items()}}


def facts_with_copies_beneath(
    given: Observations, corrections: Saved, corrected: Observations, pair: tuple[str, str]
) -> PairFacts:
    """A correction makes a copy differ from its original, so copies are also sought in what it was given."""
    facts = pair_facts(corrected, pair)
    if not any(one.scanner in pair for one in corrections):
        return facts
    copies = find_copies(given, facts.scanners)
    copied = int(np.any(list(copies.values()), axis=0).sum())
    if copied <= facts.copied:
        return facts
    kinds = tuple(kind for kind, cases in copies.items() if cases.any())
    return facts.model_copy(update={"copied": copied, "copied_kinds": kinds})
