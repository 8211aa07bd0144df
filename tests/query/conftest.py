import pytest

from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    with (
        InMemoryTraceStore() if request.param == "memory" else SQLiteTraceStore(tmp_path / "runs.db") as made
    ):
        yield made
