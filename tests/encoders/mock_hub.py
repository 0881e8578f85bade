"""A hub on loopback that speaks as much of the protocol as a download needs."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants

COMMIT = "c" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        if hub.silent:
            hub.closing.wait()
            return None
        status, headers, body = 404, {"X-Error-Code": "EntryNotFound"}, b""
        if hub.refusal:
            status, headers = hub.refusal
        elif self.path in hub.files:
            status, body = 200, hub.files[self.path]
            headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        self.send_response(status)
        for key, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(key, value)
        self.end_headers()
        return body

    def do_GET(self):
        if self.server.storage_silent:
            self.server.closing.wait()
            self.server.refusal = (404, {})
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_hub(monkeypatch, cache):
    """Serve `.files`, with an empty cache and no token. `.refusal` and `.silent` make the hub misbehave."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.files, server.requests, server.refusal, server.silent = {}, [], None, False
    server.storage_silent = False
    server.closing = threading.Event()
    server.address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": server.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()
