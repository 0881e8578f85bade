"""A draft of laboratory.yaml, from what `init` found."""

import json
from collections.abc import Iterable

_DRAFT = """\
# What is the same for all of this laboratory's studies. It stays in the output folder, and each study inherits it.
# Every key is optional: remove the "#" before those you use. A path starts from this folder.

# site: {name: "", address: ""}
# key: ../keys/laboratory     # seals each record, unless --key is given
# trust: [../keys/laboratory/cert.pem, ../keys/director/cert.pem]   # whose signatures "validator status" counts

scanners:
"""
_SCANNER = """\
  {name}:
    # make: ""
    # model: ""
    # serial: ""
    # spellings: []           # what exports and folders also call it
"""


def laboratory_yaml(scanners: Iterable[str]) -> str:
    return _DRAFT + "".join(_SCANNER.format(name=json.dumps(name, ensure_ascii=False)) for name in sorted(scanners))
