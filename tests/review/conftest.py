import pytest

from tests.review.studies import pictured_study


@pytest.fixture(scope="session")
def pictured(tmp_path_factory):
    return pictured_study(tmp_path_factory.mktemp("pictured"))
