import shutil

import pytest

from tests.signing.authority import issue, serving, time_stamper
from tests.signing.reports import needs, publish_report
from validator.signing import approve, load_key, verify
from validator.signing.key_files import FILE_VARIABLE, VARIABLE


@pytest.fixture(autouse=True)
def no_passphrase(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.delenv(FILE_VARIABLE, raising=False)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("authority"), "Test authority", ca=True)


@pytest.fixture(scope="session")
def laboratory(tmp_path_factory, authority):
    return issue(tmp_path_factory.mktemp("laboratory"), "Pathology laboratory", authority)


@pytest.fixture(scope="session")
def director(tmp_path_factory, authority):
    return issue(tmp_path_factory.mktemp("director"), "Laboratory director", authority)


@pytest.fixture(scope="session")
def stamp_url(tmp_path_factory, authority):
    needs("openssl")
    with serving(
        time_stamper(issue(tmp_path_factory.mktemp("tsa"), "Test time stamps", authority, stamps=True))
    ) as url:
        yield url


@pytest.fixture(scope="session")
def sealed_original(tmp_path_factory, laboratory):
    return publish_report(tmp_path_factory.mktemp("out"), load_key(laboratory.folder))


@pytest.fixture(scope="session")
def approved_original(tmp_path_factory, sealed_original, authority, director):
    folder = shutil.copytree(sealed_original, tmp_path_factory.mktemp("approved") / "report")
    reviewer = issue(tmp_path_factory.mktemp("reviewer"), "Reviewing pathologist", authority)
    approve(verify(folder), load_key(reviewer.folder), "review")
    approve(verify(folder), load_key(director.folder), "approval")
    return folder


@pytest.fixture
def sealed(tmp_path, sealed_original):
    """A report folder of the test's own, sealed by the laboratory."""
    return shutil.copytree(sealed_original, tmp_path / "report")


@pytest.fixture
def approved(tmp_path, approved_original):
    """The same, reviewed and then approved by the director."""
    return shutil.copytree(approved_original, tmp_path / "approved")
