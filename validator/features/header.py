"""What this product's own feature files say of themselves. None of it names a slide or a path."""

import hashlib
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from validator.profile import Tiling
from validator.yamlfile import Strict

# Root attributes of the file.
HEADER = "validator"
CHECKSUM = "validator_checksum"


class Origin(Strict):
    """How the features were made."""

    encoder_name: str
    fingerprint: str
    tiling: Tiling
    precision: str
    slide_sha256: str
    cache_key: str


class Header(Strict):
    format: Literal[1]
    origin: Origin
    blurred_share: float


def checksum(header: bytes, features_sha256: str, coords: NDArray[np.int64], probes: NDArray[np.float32]) -> bytes:
    """Return the digest of all that a file holds. The header counts as stored, so later fields do not change it."""
    parts = (header, features_sha256.encode(), coords.astype("<i8").tobytes(), probes.astype("<f4").tobytes())
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()
