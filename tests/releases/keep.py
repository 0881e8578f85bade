"""Writes the output folder that a release keeps: one record of each kind, from the worked example's generated data.

python -m tests.releases.keep tests/releases/VERSION
"""

import os
import re
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.test_worked_example import PAGE, ROOT, Reader

CONTROLS = """
```yaml
# controls/study.yaml
product: ER-Net
product_version: "1.0"
generated: true
```
```sh
python examples/practice_study.py controls controls --slides first/selection.csv
validator qc --data controls --out out
validator selftest --out out
```
"""

if __name__ == "__main__":
    kept = Path(sys.argv[1]).resolve()
    os.environ["VALIDATOR_KEY_PASSPHRASE"] = "thrown away"
    first_half = re.split(r"^## 5\. ", PAGE, flags=re.MULTILINE)[0].replace("DIRECTOR'S NAME", "Generated director")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("examples").symlink_to(ROOT / "examples")
        Reader().follow(first_half.replace("Department of Pathology", "Generated laboratory") + CONTROLS)
        # No later run reads these, and some hold the paths of the machine that wrote them.
        unread = shutil.ignore_patterns("cache", "status.html", "selection.csv", ".*", "review.html", "problems.json")
        shutil.copytree("out", kept / "out", ignore=unread)
        shutil.rmtree(kept / "out" / "private" / "register")
        shutil.copytree("first", kept / "first")
        shutil.copytree("keys", kept / "keys", ignore=shutil.ignore_patterns("key.pem"))
