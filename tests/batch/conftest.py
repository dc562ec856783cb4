import pytest

from pyagent_patterns.store import Store
from tests.batch.fakes import Models


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "runs.db") as store:
        yield store


@pytest.fixture
def models():
    return Models()
