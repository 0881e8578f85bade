"""What Orthanc does not do, from a server on loopback that does as it is told."""

import io
import json
import ssl
import subprocess
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from pydicom import Dataset

from validator.archive import client
from validator.archive.client import Access, Archive, copy_first_part
from validator.archive.search import Finder
from validator.errors import InputError
from validator.slides.formats.dicom import WHOLE_SLIDE

MULTIPART = {"Content-Type": 'multipart/related; type="application/dicom"; boundary="edge"'}
HEAD, TAIL = b"--edge\r\nContent-Type: application/dicom\r\n\r\n", b"\r\n--edge--\r\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        status, headers, parts = self.server.answer(urlsplit(self.path))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(parts)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.waits, server.url = [], [], f"http://127.0.0.1:{server.server_port}/web"
        monkeypatch.setattr(client.time, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def in_turn(*answers):
    left = list(answers)
    return lambda url: left.pop(0)


def as_json(*answers):
    datasets = [Dataset() for _ in answers]
    for dataset, answer in zip(datasets, answers, strict=True):
        dataset.update(answer)
    return 200, {}, [json.dumps([dataset.to_json_dict() for dataset in datasets]).encode()]


@pytest.mark.parametrize("size", [1, 3, 7, 1000])
def test_a_part_is_copied_however_it_is_cut_and_only_if_it_ends(size):
    content = b"\r\n\r\nDICM\r\n--edg\r\n-"
    body, file = b"preamble\r\n" + HEAD + content + TAIL, io.BytesIO()
    copy_first_part((body[at : at + size] for at in range(0, len(body), size)), b"edge", file)
    assert file.getvalue() == content
    with pytest.raises(requests.ConnectionError):
        copy_first_part(iter([HEAD, content]), b"edge", file)


def test_it_waits_as_asked_starts_a_cut_file_again_and_holds_little_memory(server, tmp_path):
    large = (200, MULTIPART, [HEAD, *[bytes(1 << 20)] * 64, TAIL])
    server.answer = in_turn((429, {"Retry-After": "37"}, []), (200, MULTIPART, [HEAD, b"cut"]), large)
    tracemalloc.start()
    Archive(Access(server.url, token="abc")).save("1", "2", "3", tmp_path / "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (server.waits, (tmp_path / "file").stat().st_size) == ([37, 2], 64 << 20)
    assert peak < 10 << 20
    assert {headers["Authorization"] for _, headers in server.seen} == {"Bearer abc"}


def test_neither_a_redirect_nor_a_proxy_is_followed(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/web"))
    monkeypatch.setenv("no_proxy", "")
    server.answer = in_turn((302, {"Location": f"{server.url}/elsewhere"}, []))
    with pytest.raises(InputError, match="redirects"):
        Archive(Access(server.url)).has_series()
    assert [path for path, _ in server.seen] == ["/web/series?limit=1"]


def test_a_secret_in_the_wrong_place_is_not_repeated(server):
    for access in (Access(server.url.replace("//", "//me:hunter2@")), Access(server.url, token="hunter2\nmore")):
        with pytest.raises(InputError) as caught:
            Archive(access)
        assert "hunter2" not in str(caught.value)


def test_tls_is_verified_against_the_site_s_authority(server, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket, server.answer = context.wrap_socket(server.socket, server_side=True), in_turn((204, {}, []))
    url = server.url.replace("http", "https")
    with pytest.raises(InputError, match="--ca-file"):
        Archive(Access(url)).has_series()
    assert not Archive(Access(url, authority=certificate)).has_series()


@pytest.mark.parametrize("refuses", [True, False], ids=["refuses the key", "ignores the key"])
def test_an_archive_with_short_pages_and_no_search_by_container_gives_the_right_slide(server, refuses):
    series = [
        {"StudyInstanceUID": "1", "SeriesInstanceUID": f"2.{n}", "ContainerIdentifier": f"H{n}"} for n in range(5)
    ]

    def answer(url):
        query = parse_qs(url.query)
        start = int(query.get("offset", [0])[0])
        if url.path.endswith("/metadata"):
            return as_json({"ImageType": ["ORIGINAL", "PRIMARY", "VOLUME"], "ContainerIdentifier": "H4"})
        if url.path.endswith("/instances"):
            return as_json(*[{"SOPClassUID": WHOLE_SLIDE, "SOPInstanceUID": "3"}][start:])
        return (400, {}, []) if refuses and "ContainerIdentifier" in query else as_json(*series[start : start + 2])

    server.answer = answer
    assert [(scan.series, scan.levels) for scan in Finder(Archive(Access(server.url))).scans("H4")] == [("2.4", ("3",))]
