import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.cli_reference import PAGE, reference
from tests.pipeline.programs import dprov

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: python scripts/cli_reference.py"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def readme_blocks(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL
    )


def test_the_readmes_commands_print_its_verdict(tmp_path):
    shutil.copytree(ROOT / "examples/languages/python", tmp_path / "examples/languages/python")
    commands = [line.split()[1:] for line in readme_blocks("sh")[1].splitlines()]
    done = [dprov(tmp_path, *(sys.executable if w == "python" else w for w in words)) for words in commands]
    assert [each.returncode for each in done] == [0, 0, 1]
    assert done[-1].stdout.startswith(readme_blocks("text")[0])


def test_the_readmes_python_catches_the_amount():
    done = subprocess.run([sys.executable, "-c", *readme_blocks("python")], capture_output=True, text=True)
    assert "RegressionError" in done.stderr and "amount: 25 -> 250" in done.stderr
