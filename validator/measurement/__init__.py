"""Observations to measurements, the facts behind the preconditions, and the data of the figures."""

from validator.measurement.estimates import Meter, record
from validator.measurement.evidence import gather_evidence
from validator.measurement.figures import figure_data
from validator.measurement.observations import LEFT_OUT, UNLABELLED, Observations, TaskScores
from validator.measurement.umap import umap_points

__all__ = [
    "LEFT_OUT",
    "UNLABELLED",
    "Meter",
    "Observations",
    "TaskScores",
    "figure_data",
    "gather_evidence",
    "record",
    "umap_points",
]
