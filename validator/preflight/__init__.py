"""What happens before a run: drafting a study's files, and finding every problem while it is cheap to mend."""

from validator.preflight.checked import Checked
from validator.preflight.checking import check_study, default_profile
from validator.preflight.disk import cache_bytes, disk_note, disk_problems
from validator.preflight.drafting import Draft, draft_study
from validator.preflight.flags import flag_problems
from validator.preflight.summary import Summary

__all__ = [
    "Checked",
    "Draft",
    "Summary",
    "cache_bytes",
    "check_study",
    "default_profile",
    "disk_note",
    "disk_problems",
    "draft_study",
    "flag_problems",
]
