"""The conversation with a DICOMweb archive (PS3.18): GET requests to one address, and nothing else."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from email.message import Message
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom.datadict import tag_for_keyword
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from validator.errors import InputError
from validator.runtime.progress import SILENT, Progress

Answer = dict[str, Any]
"""One result in DICOM's JSON."""
Result = TypeVar("Result")

PAGE = 200
CHUNK_BYTES = 1 << 20
TIMEOUT_S = (15, 300)  # to connect, and between bytes: a server may read a whole file before it sends any
WAITS_S = (1, 2, 4, 8)
LONGEST_WAIT_S = 900
# Without the asterisk, the archive would decompress the pixels.
AS_STORED = {"Accept": 'multipart/related; type="application/dicom"; transfer-syntax=*', "Accept-Encoding": "identity"}

_BUSY = {408, 429, 502, 503, 504}
_BROKEN_OFF = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_AGAIN = "The same command resumes where this one stopped."
_ADDRESS = "Give the root of its DICOMweb service, such as https://archive.example/dicom-web."
_SIGN_IN = "Set VALIDATOR_ARCHIVE_TOKEN, or give --user and set VALIDATOR_ARCHIVE_PASSWORD."


class Refused(InputError):
    """The archive would not serve one request, and may serve others."""


@dataclass(frozen=True)
class Access:
    url: str
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    authority: Path | None = None


def values(answer: Answer, keyword: str) -> list[str]:
    listed = answer.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or []
    return [str(value or "").strip() for value in listed]


def text(answer: Answer, keyword: str) -> str:
    return next(iter(values(answer, keyword)), "")


class Archive:
    def __init__(self, access: Access, progress: Progress = SILENT) -> None:
        self.url, self._progress = _checked(access.url), progress
        self._session = _session(access)
        self._client = DICOMwebClient(self.url, self._session, permissive_uid=True, timeout=TIMEOUT_S)
        self._client.set_http_retry_params(retry=False)  # its retries do not heed Retry-After

    def series(self, fields: Sequence[str], **matching: str) -> list[Answer]:
        search = partial(self._client.search_for_series, fields=fields, search_filters=matching)
        return self._all_pages(search, "SeriesInstanceUID")

    def has_series(self, **matching: str) -> bool:
        return bool(self._ask(partial(self._client.search_for_series, limit=1, search_filters=matching)))

    def instances(self, study: str, series: str, fields: Sequence[str]) -> list[Answer]:
        search = partial(self._client.search_for_instances, study, series, fields=fields)
        return self._all_pages(search, "SOPInstanceUID")

    def header(self, study: str, series: str, instance: str) -> Answer:
        return self._ask(partial(self._client.retrieve_instance_metadata, study, series, instance))

    def save(self, study: str, series: str, instance: str, path: Path) -> None:
        """The client holds each instance in memory, and one can have many gigabytes. So its session is used."""
        url = f"{self.url}/studies/{study}/series/{series}/instances/{instance}"

        def fetch() -> None:
            with self._session.get(url, headers=AS_STORED, stream=True, timeout=TIMEOUT_S) as response:
                response.raise_for_status()
                media = Message()
                media["Content-Type"] = response.headers.get("Content-Type", "")
                if not media.get_boundary():
                    raise Refused(self.url, f"It sent {media.get_content_type()} in place of a DICOM file.", _ADDRESS)
                with path.open("wb") as file:
                    copy_first_part(response.iter_content(CHUNK_BYTES), str(media.get_boundary()).encode(), file)

        self._ask(fetch)

    def _all_pages(self, search: Callable[..., list[Answer]], key: str) -> list[Answer]:
        """A short page is not the last: an archive may have a limit of its own, and need not say so."""
        found: dict[str, Answer] = {}
        offset = 0
        while page := self._ask(partial(search, limit=PAGE, offset=offset)):
            new = {text(answer, key): answer for answer in page if text(answer, key) not in found}
            if not new and len(page) == PAGE:
                cause = "It gives the same page of a long answer again, so the rest cannot be had."
                raise InputError(self.url, cause, 'Ask its administrator to enable "offset" in searches.')
            if not new:
                break
            found |= new
            offset += len(page)
        return list(found.values())

    def _ask(self, request: Callable[[], Result]) -> Result:
        waits = iter(WAITS_S)
        while True:
            try:
                return request()
            except requests.RequestException as error:
                wait = _wait_for(error, next(waits, None))
                if wait is None or wait > LONGEST_WAIT_S:
                    raise self._explained(error) from None
            self._progress.note(f"The archive is busy or out of reach. Trying again in {wait:g} s.")
            time.sleep(wait)

    def _explained(self, error: requests.RequestException) -> InputError:
        if isinstance(error, requests.TooManyRedirects):
            return InputError(self.url, "It redirects to another address, which is not followed.", _ADDRESS)
        if isinstance(error, requests.exceptions.SSLError):
            fix = "If your site has its own certificate authority, name that certificate with --ca-file."
            return InputError(self.url, f"No verified TLS connection was made: {error}", fix)
        if isinstance(error, requests.JSONDecodeError):
            return InputError(self.url, "Its answer is not DICOM JSON.", _ADDRESS)
        if error.response is None:
            return InputError(self.url, f"The connection failed: {error}", f"Check the archive. {_AGAIN}")
        status = error.response.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return InputError(self.url, f"It refuses access (HTTP {status}).", _SIGN_IN)
        if status in _BUSY:
            return InputError(self.url, f"It stays busy (HTTP {status}).", f"Try later. {_AGAIN}")
        return Refused(self.url, f"It answers HTTP {status}.", f"Check the address and the archive's log. {_ADDRESS}")


def _wait_for(error: requests.RequestException, usual: float | None) -> float | None:
    """Return how long to wait before trying again, or None if that is of no use."""
    if usual is None or isinstance(error, requests.exceptions.SSLError):
        return None
    if isinstance(error, _BROKEN_OFF):
        return usual
    if error.response is None or error.response.status_code not in _BUSY:
        return None
    try:
        return Retry().parse_retry_after(error.response.headers.get("Retry-After", ""))
    except InvalidHeader:
        return usual


def _checked(url: str) -> str:
    """The address is not repeated in these messages, since it may hold a secret."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise InputError("--from", "It is not an http or https address.", _ADDRESS)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError("--from", "It holds a user, a password or a query.", f"Give the address alone. {_SIGN_IN}")
    return parts.geturl().rstrip("/")


class _Session(requests.Session):
    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        """A query may hold the wildcard "?" as it is, and Orthanc 1.10 does not decode its escape."""
        request.url = str(request.url).replace("%3F", "?")
        return super().prepare_request(request)


def _session(access: Access) -> requests.Session:
    session = _Session()
    session.trust_env, session.max_redirects = False, 0  # no proxy, and no other host
    if access.authority:
        session.verify = str(access.authority)
    if access.user:
        session.auth = requests.auth.HTTPBasicAuth(access.user.encode(), (access.password or "").encode())
    elif access.token:
        # The library's own refusal would quote it.
        if not (access.token.isascii() and access.token.isprintable()):
            raise InputError("The token", "It holds a line break or a character that is not ASCII.", "Copy it again.")
        session.headers["Authorization"] = f"Bearer {access.token}"
    return session


def copy_first_part(chunks: Iterator[bytes], boundary: bytes, file: BinaryIO) -> None:
    """Write the content of a multipart body's first part. Only the boundary after it shows that it is whole."""
    delimiter, held = b"\r\n--" + boundary, b"\r\n"
    for marker, keep in ((delimiter, False), (b"\r\n\r\n", False), (delimiter, True)):
        while marker not in held:
            if keep:
                file.write(held[: -len(marker)])
            chunk = next(chunks, None)
            if chunk is None:
                raise requests.ConnectionError("the answer ended in the middle of a file")
            held = held[-len(marker) :] + chunk
        before, _, held = held.partition(marker)
    file.write(before)
