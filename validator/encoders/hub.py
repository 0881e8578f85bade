"""The Hugging Face hub and its cache. Only the names of a repository and a file are ever sent."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from validator.encoders.entry import Entry, WeightSource

CONFIG = "config.json"

PATIENCE_SECONDS = 10.0
STALL_SECONDS = 35.0


class Unavailable(Exception):
    """Why the hub gave no file, as a clause."""

    def __init__(self, clause: str, needs_access: bool = False) -> None:
        super().__init__(clause)
        self.needs_access = needs_access


def page(repository: str) -> str:
    from huggingface_hub import constants

    return f"{constants.ENDPOINT}/{repository}"


def _sources(entry: Entry) -> list[tuple[str, WeightSource, str]]:
    """Return what to ask for, in order. A mirror may hold only `main`, and the hash tells whether that differs."""
    return [
        (item.hub, item, revision)
        for item in entry.weights
        if item.hub
        for revision in dict.fromkeys([item.revision or "main", "main"])
    ]


def cached(entry: Entry, cache: Path | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for repository, item, revision in _sources(entry):
        with suppress(PermissionError):  # a container's user may have no home folder of its own
            path = try_to_load_from_cache(repository, item.file, cache_dir=cache, revision=revision)
            if isinstance(path, str):
                return Path(path)
    return None


def listed_sha256(entry: Entry, path: Path) -> str | None:
    """Return the hash that the hub gave for a file in the cache, which stores large files under that name.

    Links are followed one at a time: that name may itself link into a shared store, whose names are other hashes.
    """
    blob = path.parent.resolve() / path.name
    folders = [f"models--{item.hub.replace('/', '--')}/blobs/*" for item in entry.weights if item.hub]
    if len(blob.name) == 64 and any(map(blob.match, folders)):
        return blob.name
    return listed_sha256(entry, blob.parent / blob.readlink()) if blob.is_symlink() and blob.exists() else None


def download(entry: Entry) -> Path:
    sources = _sources(entry)
    if not sources:
        raise Unavailable("its entry names no repository to download them from")
    _require_an_answer(sources[0][0])
    for repository, item, revision in sources:
        if entry.keys.layout == "transformers":
            _file(repository, CONFIG, revision)
        if path := _file(repository, item.file, revision):
            return path
    raise Unavailable(f"the hub has no {sources[0][1].file} in {sources[0][0]}")


def _require_an_answer(repository: str) -> None:
    """Give up in seconds behind a firewall that drops packets, where the client would wait and retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import OfflineModeIsEnabled

    outcome = _begun(partial(get_hf_file_metadata, hf_hub_url(repository, CONFIG), timeout=PATIENCE_SECONDS))
    try:
        error = outcome.exception(PATIENCE_SECONDS)
    except TimeoutError:
        raise Unavailable(f"the hub did not answer in {PATIENCE_SECONDS:g} seconds") from None
    if isinstance(error, OfflineModeIsEnabled):
        raise Unavailable("HF_HUB_OFFLINE forbids a download")
    if error is not None and (_status(error) or 500) >= 500:
        raise Unavailable(f"the hub cannot be reached ({_brief(error)})")


def _begun(work: Callable[[], Any]) -> Future[Any]:
    """Start work that may be abandoned. No timeout of the client covers its retries, or the look-up of a host."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 - the client's HTTP library differs between its releases
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _bytes_under_way() -> int:
    from huggingface_hub import constants

    with suppress(OSError):  # a file that has just been finished
        return sum(file.stat().st_size for file in Path(constants.HF_HUB_CACHE).rglob("*.incomplete"))
    return -1


def _file(repository: str, file: str, revision: str) -> Path | None:
    """Large files come from another host than the hub, which a firewall may block. So the bytes are watched."""
    from huggingface_hub import constants, hf_hub_download

    # Plain HTTP in small pieces, so that a slow line shows on disk as progress.
    constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE = True, 1 << 16
    outcome = _begun(partial(hf_hub_download, repository, file, revision=revision))
    seen, since = _bytes_under_way(), time.monotonic()
    while not wait([outcome], STALL_SECONDS / 20).done:
        arrived = _bytes_under_way()
        if arrived != seen:
            seen, since = arrived, time.monotonic()
        if time.monotonic() - since > STALL_SECONDS:
            raise Unavailable(f"the host that stores the hub's files sent nothing for {STALL_SECONDS:g} seconds")
    try:
        return Path(outcome.result())
    except Exception as error:  # noqa: BLE001 - as above
        if _status(error) == 404:
            return None
        if _status(error) in (401, 403):
            raise Unavailable(f"the hub refuses access to {repository}", needs_access=True) from None
        raise Unavailable(f"the download failed ({_brief(error)})") from None


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return getattr(response, "status_code", None)


def _brief(error: BaseException) -> str:
    return f"HTTP {_status(error)}" if _status(error) else str(error).partition("\n")[0][:200] or type(error).__name__
