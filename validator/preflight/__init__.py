"""What happens before a run: finding every problem while it is cheap to mend."""

from validator.preflight.checks import (
    Checked,
    cache_bytes,
    check_out,
    check_study,
    check_to_extract,
    default_profile,
    disk_note,
    disk_problems,
    open_scans,
    refuse_one_scanner,
    unread_tables,
)
from validator.preflight.identity import flag_problems
from validator.preflight.summary import StudySummary

__all__ = [
    "Checked",
    "StudySummary",
    "cache_bytes",
    "check_out",
    "check_study",
    "check_to_extract",
    "default_profile",
    "disk_note",
    "disk_problems",
    "flag_problems",
    "open_scans",
    "refuse_one_scanner",
    "unread_tables",
]
