"""A sealed folder: its files, their `SHA256SUMS`, and a detached signature over those."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from validator.errors import InputError
from validator.signing.keys import SigningKey
from validator.signing.signature import NotVerified, Signature, check_detached

SUMS = "SHA256SUMS"
SUMS_SIGNATURE = "SHA256SUMS.p7s"
_MAX_BYTES = 1_000_000_000
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+=@ -]*"
_LINE = re.compile(rf"([0-9a-f]{{64}})  ({_NAME})")


def with_checksums(files: Mapping[str, bytes], key: SigningKey, *, time_stamp: bool) -> dict[str, bytes]:
    if odd := [name for name in files if not re.fullmatch(_NAME, name)]:
        raise ValueError(f"a sealed folder is flat, with plain file names; got {odd}")
    sums = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files)).encode()
    return {**files, SUMS: sums, SUMS_SIGNATURE: key.sign(sums, time_stamp=time_stamp)}


@contextmanager
def folder_written_whole(folder: Path, files: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a scratch folder of the files, which becomes `folder` once the block ends without an error."""
    if os.path.lexists(folder):
        raise InputError(folder, "It exists, and a sealed folder is never replaced.", "Run the command again.")
    scratch = folder.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        scratch.mkdir(parents=True)
        for name, content in files.items():
            with (scratch / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        yield scratch
        scratch.rename(folder)
    except OSError as error:
        fix = "Check the permissions and the free space of --out, then run the command again."
        raise InputError(folder, f"It cannot be written: {error.strerror}.", fix) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def read_checksums(folder: Path) -> tuple[dict[str, str], Signature]:
    """Return the signed digests by file name, or raise NotVerified."""
    sums = read_whole(folder / SUMS)
    signature = check_detached(read_whole(folder / SUMS_SIGNATURE), sums, "Seal")
    lines = [_LINE.fullmatch(line) for line in sums.decode("ascii", "replace").splitlines()]
    digests = {line[2]: line[1] for line in lines if line}
    if len(digests) != len(lines):
        raise NotVerified("It has a line that is not the checksum of one file of this folder.")
    return digests, signature


def read_whole(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise NotVerified("It is missing.")
        if path.stat().st_size > _MAX_BYTES:
            raise NotVerified("It is over the limit of 1 GB.")
        return path.read_bytes()
    except OSError as error:
        raise NotVerified(f"It cannot be read: {error.strerror}.") from None


def read_listed(folder: Path, name: str, digests: Mapping[str, str]) -> bytes:
    """Return a file as it was sealed, or raise NotVerified. What is parsed afterwards is what was hashed."""
    content = read_whole(folder / name)
    if name not in digests:
        raise NotVerified(f"It is not listed in {SUMS}.")
    if hashlib.sha256(content).hexdigest() != digests[name]:
        raise NotVerified("It was changed after it was sealed: its checksum differs.")
    return content
