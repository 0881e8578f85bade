"""A real Orthanc with its DICOMweb plugin and storage of its own, which answers only on loopback."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

PROGRAM = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
USER, PASSWORD = "reader", "not-to-be-logged"


class Orthanc:
    def __init__(self, folder, **settings):
        if not PROGRAM or not PLUGIN.exists():
            pytest.skip("Needs Debian's orthanc and orthanc-dicomweb.")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address, self.config = f"http://127.0.0.1:{port}", folder / "orthanc.json"
        self.url = f"{self.address}/dicom-web"
        self.session = requests.Session()
        self.session.trust_env, self.session.auth = False, (USER, PASSWORD)
        own = {"StorageDirectory": str(folder), "IndexDirectory": str(folder), "Plugins": [str(PLUGIN)]}
        closed = {"HttpPort": port, "DicomServerEnabled": False, "RemoteAccessAllowed": False}
        users = {"AuthenticationEnabled": True, "RegisteredUsers": {USER: PASSWORD}}
        self.config.write_text(json.dumps(own | closed | users | {"SyncStorageArea": False} | settings))

    def __enter__(self):
        self.process = subprocess.Popen([PROGRAM, self.config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for _ in range(600):
            try:
                self.session.get(f"{self.address}/system", timeout=30).raise_for_status()
                return self
            except requests.ConnectionError:
                time.sleep(0.05)
        self.kill()
        raise RuntimeError("Orthanc did not start")

    def __exit__(self, *error):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def store(self, files):
        for file in files:
            self.session.post(f"{self.address}/instances", file.read_bytes(), timeout=30).raise_for_status()
