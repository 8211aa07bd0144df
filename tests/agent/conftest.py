import pytest

from dprov_otel import set_privacy, shield
from tests.agent.recorded import Sink


@pytest.fixture
def sink():
    return Sink()


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    shield._reported.clear()
    yield
    set_privacy(None)
