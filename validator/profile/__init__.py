"""Acceptance profiles."""

from validator.profile.catalogue import METRICS, Metric
from validator.profile.load import built_in_names, judging_profile, load_profile, profile_yaml
from validator.profile.model import Cohort, Criterion, Departure, HeadTraining, LoadedProfile, Profile, Task, Tiling

__all__ = [
    "METRICS",
    "Cohort",
    "Criterion",
    "Departure",
    "HeadTraining",
    "LoadedProfile",
    "Metric",
    "Profile",
    "Task",
    "Tiling",
    "built_in_names",
    "judging_profile",
    "load_profile",
    "profile_yaml",
]
