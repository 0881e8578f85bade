"""A passphrase or PIN comes from the environment, a file or a prompt. A command line is visible to other users."""

import getpass
import os
import sys
from pathlib import Path

from validator.errors import InputError
from validator.signing.certificates import read_small

VARIABLE = "VALIDATOR_KEY_PASSPHRASE"
FILE_VARIABLE = "VALIDATOR_KEY_PASSPHRASE_FILE"
HOW_TO_GIVE = f"Set {VARIABLE}, or {FILE_VARIABLE} to a file that holds it, or run in a terminal to be asked."


def _from_environment() -> bytes | None:
    if os.environ.get(VARIABLE):
        return os.fsencode(os.environ[VARIABLE])
    if os.environ.get(FILE_VARIABLE):
        return read_small(Path(os.environ[FILE_VARIABLE])).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    return None


def existing_passphrase(source: str | Path, word: str = "passphrase") -> bytes:
    given = _from_environment()
    if given is None and sys.stdin.isatty():
        given = os.fsencode(getpass.getpass(f"Enter the {word} of {source}: "))
    if not given:
        raise InputError(source, f"It needs a {word}, and none was given.", HOW_TO_GIVE)
    return given


def new_passphrase() -> bytes | None:
    """Return the passphrase for a new key, or None to leave it unencrypted."""
    given = _from_environment()
    if given is None and sys.stdin.isatty():
        typed = getpass.getpass("Passphrase for the new key (empty for none): ")
        if typed and typed != getpass.getpass("The same again: "):
            raise InputError("passphrase", "The two entries differ.", "Run the command again.")
        given = os.fsencode(typed)
    return given or None
