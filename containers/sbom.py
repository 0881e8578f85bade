"""Print a CycloneDX bill of the Python and Debian packages that are installed where this runs."""

import json
import os
import platform
import re
import subprocess
from importlib.metadata import Distribution, distributions
from urllib.parse import quote

PRODUCT = "pfm-validator"


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _component(name: str, version: str, purl: str) -> dict:
    return {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}


def _licences(package: Distribution) -> list[dict]:
    if expression := package.metadata.get("License-Expression"):
        return [{"expression": expression}]
    classifiers = package.metadata.get_all("Classifier") or []
    names = [item.rpartition(" :: ")[2] for item in classifiers if item.startswith("License ::")]
    first_line = (package.metadata.get("License") or "").strip().partition("\n")[0]
    return [{"license": {"name": name}} for name in names or [first_line] if name]


def python_components() -> dict[str, dict]:
    components = {}
    for package in distributions():
        name = _normal(package.name)
        component = _component(name, package.version, f"pkg:pypi/{name}@{quote(package.version)}")
        components[name] = component | {"licenses": _licences(package)}
    return dict(sorted(components.items()))


def debian_components() -> list[dict]:
    system = platform.freedesktop_os_release()
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Version} ${Architecture}\n"]
    lines = subprocess.run(query, check=True, capture_output=True, text=True).stdout.splitlines()
    distro = f"{system['ID']}-{system.get('VERSION_ID', 'unstable')}"
    packages = [line.split()[1:] for line in lines if line.startswith("installed ")]
    return [{"type": "operating-system", "name": system["ID"], "version": system.get("VERSION_ID", "unstable")}] + [
        _component(name, version, f"pkg:deb/{system['ID']}/{quote(name)}@{quote(version)}?arch={arch}&distro={distro}")
        for name, version, arch in packages
    ]


def bill() -> dict:
    python = python_components()
    product = python.pop(PRODUCT) | {"type": "application", "description": os.environ.get("VALIDATOR_IMAGE", PRODUCT)}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": product},
        "components": [*python.values(), *debian_components()],
    }


if __name__ == "__main__":
    print(json.dumps(bill(), indent=1))
