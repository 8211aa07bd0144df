from contextlib import ExitStack
from itertools import count

import pytest

from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore


@pytest.fixture(params=["memory", "sqlite"])
def new_store(request, tmp_path):
    numbers = count()

    def make(rules=None):
        if request.param == "memory":
            return InMemoryTraceStore(rules)
        return stack.enter_context(SQLiteTraceStore(tmp_path / f"{next(numbers)}.db", rules=rules))

    with ExitStack() as stack:
        yield make


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture
def db(tmp_path):
    return tmp_path / "store" / "runs.db"
