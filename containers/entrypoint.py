#!/opt/venv/bin/python -I
"""The `validator` command of the image. It gives the libraries a place to write, under any uid and a read-only root."""

import atexit
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

# With --read-only and no --tmpfs, Docker leaves only /dev/shm and the mounts writable.
FALLBACKS = ("/tmp", "/out", "/dev/shm")


def scratch_parent(candidates: list[str]) -> str | None:
    return next((path for path in candidates if Path(path).is_dir() and os.access(path, os.W_OK | os.X_OK)), None)


def environment(scratch: Path, inherited: dict[str, str]) -> dict[str, str]:
    """Return the variables to set. What the user has set stays, unless it cannot work."""
    defaults = {"USER": "validator"}  # torch fails on a uid with no name
    home = {} if os.access(inherited.get("HOME", ""), os.W_OK) else {"HOME": str(scratch)}
    return {key: value for key, value in defaults.items() if key not in inherited} | home | {"TMPDIR": str(scratch)}


def run() -> None:
    # Process 1 ignores a signal that has no handler, and the command installs its own only once it is imported.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    parent = scratch_parent([os.environ.get("TMPDIR") or "/tmp", *FALLBACKS])
    if parent is None:
        print("error: /tmp: Nowhere in this container can be written to.\nfix:   Add --tmpfs /tmp.", file=sys.stderr)
        sys.exit(2)
    scratch = tempfile.mkdtemp(prefix=".validator-", dir=parent)
    # Registered first, it runs last, when no child process is left to write there.
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ.update(environment(Path(scratch), dict(os.environ)))
    tempfile.tempdir = scratch
    from validator.cli import main

    main()


if __name__ == "__main__":
    run()
