import pytest

from tests.pipeline.forge import serving_forge
from tests.pipeline.scripted_agent import request_of, spans_of


@pytest.fixture
def project(tmp_path):
    """A folder with golden.json, a run of the scripted agent that searches, verifies and decides."""
    (tmp_path / "golden.json").write_text(request_of(spans_of(["search", "verify", "decide"])))
    return tmp_path


@pytest.fixture
def forge(tmp_path):
    with serving_forge(tmp_path) as server:
        yield server
