import pytest

from tests.released.verdicts import PARTS


@pytest.mark.parametrize("path", PARTS, ids=lambda path: path.stem)
def test_the_gate_says_what_it_said(path):
    saved = path.read_text(encoding="utf-8").splitlines()
    assert list(PARTS[path]()) == saved, "If that is meant, run: python -m tests.released.verdicts"
