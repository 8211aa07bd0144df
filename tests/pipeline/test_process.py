import os
import sys
from pathlib import Path

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.runner.process import Processes, resolved


def test_a_bare_name_is_the_first_program_on_the_childs_path(tmp_path):
    folders = [tmp_path / name for name in ("not executable", "venv", "base")]
    for folder, mode in zip(folders, (0o644, 0o755, 0o755), strict=True):
        folder.mkdir()
        (folder / "python").touch(mode)
    environment = {"PATH": os.pathsep.join(map(str, folders))}
    assert resolved(["python", "python"], environment) == [str(folders[1] / "python"), "python"]
    for unchanged in ("absent", "./python", sys.executable):
        assert resolved([unchanged], environment) == [unchanged]


def test_the_child_is_started_by_its_whole_path(capfd):
    python = Path(sys.executable)
    command = [python.name, "-c", "import sys; print(sys.orig_argv[0])"]
    environment = {**os.environ, "PATH": str(python.parent)}
    assert Processes().run_attached(command, environment, spare_stdout=False).status == 0
    assert capfd.readouterr().out.strip() == sys.executable


def test_a_batch_file_gets_no_text_that_windows_would_run(tmp_path, monkeypatch):
    monkeypatch.setattr("dprov_analyzer.runner.process._IS_WINDOWS", True)
    (tmp_path / "npm.cmd").touch(0o755)
    environment = {"PATH": str(tmp_path)}
    assert resolved(["npm.cmd", "where is it?"], environment) == [str(tmp_path / "npm.cmd"), "where is it?"]
    with pytest.raises(SettingsError, match="would interpret the '&'"):
        resolved(["npm.cmd", "Q&A"], environment)
