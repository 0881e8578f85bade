"""The text of the two files that `init` proposes."""

import csv
import io
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from validator.cells import inert
from validator.preflight.pairing import Proposal
from validator.slides import Metadata

_HEAD = """\
# A draft. Check it, fill in what you know, and put it into the data folder.
# Every key is optional: remove the "#" before those you use. The report marks what was not stated.
# The report prints this text, so write no patient names here.

# site: {name: "", address: ""}
# operator: ""                # who runs the study
# reason: ""                  # such as: New scanner
# study_type: ""              # validation or verification
# intended_use: ""            # tissue, stain and task
# case_selection: ""          # how the cases were chosen
# label_source: ""
# product: ""                 # the closed product that wrote scores.csv
# profile_approval: ""        # who approved the limits, and when
# next_review: ""
# supersedes: ""              # the id of the report that this study replaces

# encoder: ""                 # "validator encoders" lists them
# head: ""                    # a frozen head's YAML file, such as heads/er.yaml
# reference: ""               # the established scanner. Without one, every pair is judged.
# reference_reason: ""

scanners:
"""
_TAIL = """
# exclusions:                 # cases to leave out on every scanner; they count against the profile's limit
#   "0412": Coverslip cracked between scans
# findings:                   # what you found on reviewing a flagged or discordant case
#   "0388": Tumour at the edge; reviewed
"""


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def study_yaml(devices: Mapping[str, Sequence[Metadata]]) -> str:
    """Return a commented study.yaml, with what each scanner's files say of it."""
    lines = []
    for scanner, files in sorted(devices.items()):
        lines.append(f"  {_quoted(scanner)}:")
        for key in ("make", "model", "serial", "software"):
            values = [value for value, _ in Counter(filter(None, (getattr(file, key) for file in files))).most_common()]
            others = f"; others say {', '.join(map(_quoted, values[1:4]))}" if values[1:] else ""
            lines.append(f"    {key}: {_quoted(values[0])}  # from the files{others}" if values else f'    # {key}: ""')
        lines += ['    # settings: ""', '    # last_service: ""', '    # repeat_of: ""  # if these are rescans']
        if any(file.mpp is None for file in files):
            lines.append("    # mpp: 0.25  # Some files give no usable resolution. State it here, or in the manifest.")
    return _HEAD + "".join(f"{line}\n" for line in lines) + _TAIL


def manifest_csv(proposals: Sequence[Proposal], root: Path) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["slide_id", "scanner", "path", "patient_id", "mpp", "to_settle"])
    for one in proposals:
        path = one.path.relative_to(root).as_posix()
        writer.writerow(map(inert, [one.slide_id, one.scanner, path, "", "", one.question]))
    return text.getvalue()
