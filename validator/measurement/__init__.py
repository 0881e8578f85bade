"""Observations to measurements, the facts behind the preconditions, and the data of the figures."""

from validator.measurement.evidence import Measured, gather_evidence, measure, measure_pair
from validator.measurement.observations import LEFT_OUT, UNLABELLED, Observations, TaskScores
from validator.measurement.recording import record
from validator.measurement.umap import umap_points, warm_up_umap

__all__ = [
    "LEFT_OUT",
    "UNLABELLED",
    "Measured",
    "Observations",
    "TaskScores",
    "gather_evidence",
    "measure",
    "measure_pair",
    "record",
    "umap_points",
    "warm_up_umap",
]
