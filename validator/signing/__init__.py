"""Keys, sealed folders, approvals and verification."""

import logging
import warnings

from cryptography.utils import CryptographyDeprecationWarning

# pyHanko's import warns about DSA, which is not used here, and it logs a traceback for faults that it also returns.
with warnings.catch_warnings(action="ignore", category=CryptographyDeprecationWarning):
    import pyhanko.sign  # noqa: F401

from validator.signing.approval import approve
from validator.signing.keygen import generate_key
from validator.signing.keys import SigningKey, load_key
from validator.signing.signature import Signature
from validator.signing.verification import Verification, verify

logging.getLogger("pyhanko").addHandler(logging.NullHandler())
logging.getLogger("pyhanko_certvalidator").addHandler(logging.NullHandler())

__all__ = [
    "Signature",
    "SigningKey",
    "Verification",
    "approve",
    "generate_key",
    "load_key",
    "verify",
]
