import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.cli_reference import PAGE, reference
from tests.pipeline.programs import dprov, execute, first_on_path
from tests.recording.provider import serving
from tests.warm import python_with

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))
AGENT = """
import sys
from dprov_otel import traced_run
from shop_agent import ask

with traced_run():
    ask(sys.argv[1])
"""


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


def test_the_readmes_commands_record_and_pass(tmp_path):
    (tmp_path / "cases.jsonl").write_text(
        re.findall(r"`(\{.*?\})`", (ROOT / "README.md").read_text("utf-8"))[0]
    )
    (tmp_path / "agent.py").write_text(AGENT)
    shutil.copy(ROOT / "tests/recording/shop_agent.py", tmp_path)
    script, path = readme_blocks("sh")[1], first_on_path(python_with("sdk"))
    with serving() as provider:
        done = execute(["sh", "-ec", script], tmp_path, PATH=path, **provider.variables)
    assert done.returncode == 0 and "PASS  no case changed" in done.stdout, done.stderr
    assert "1 played back, 0 live" in done.stdout and len(provider.requests) == 5


def test_the_readmes_verdict_is_the_tutorials():
    assert readme_blocks("text")[0] in (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_readmes_python_catches_the_amount():
    done = subprocess.run([sys.executable, "-c", *readme_blocks("python")], capture_output=True, text=True)
    assert "RegressionError" in done.stderr and "amount: 25 -> 250" in done.stderr


def test_the_tutorial_prints_what_it_shows(tmp_path):
    shutil.copytree(ROOT / "examples/support", tmp_path, dirs_exist_ok=True)
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    codes, path = [], first_on_path(python_with("langchain"))
    for command, shown in re.findall(r"^\$ (.*?)\n(.*?)(?=^\$ |^```)", page, re.DOTALL | re.MULTILINE):
        done = execute(
            ["sh", "-c", command], tmp_path, PATH=path, MOCK_SEED=1, CI="", LANGSMITH_TRACING="false"
        )
        # Whether the time rose is up to the machine.
        printed = re.sub(r"(- )?Large rise:? +duration.*\n+(?=[#W])", "", done.stdout or done.stderr)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        codes += [done.returncode] * command.startswith("dprov")
    assert codes == [0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0]


def test_the_example_baseline_is_one_that_dprov_reads(tmp_path):
    page = (ROOT / "docs/baselines.md").read_text(encoding="utf-8")
    (tmp_path / "refund.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0])
    done = dprov(tmp_path, "stability", "refund.toml")
    assert "refund" in done.stdout and done.returncode == 0, done.stderr


def test_the_predecessor_stays_on_its_own_pages():
    found = {page.name for page in PAGES if re.search(r"DProvenanceKit|_v1\b", page.read_text("utf-8"))}
    assert found <= {"migrating.md", "figures.md", "cli.md"}


# Our name as a requirement. After a slash it is a path, and before ` @` or `-0.1.0` a URL or a wheel.
BY_NAME = re.compile(
    r"(?:\b(?:install|add|uvx|pipx run)\b[^\n`#]*?(?<![\w/.-])dprov[-_]otel(?![\w/.-]|(?:\[.*?\])? ?@)"
    r"|(?<![\w/.-])dprov[-_]otel(?:\[[\w, -]+\](?! ?@)|[=>~]=))"
)


@pytest.mark.parametrize(
    ("text", "is_by_name"),
    [
        ("pip install -U dprov-otel", True),
        ("uv add dprov_otel", True),
        ("`dprov-otel[langchain]`", True),
        ("dprov-otel>=0.1", True),
        ('pip install "./dprov-otel[langchain]"', False),
        ("pip install dprov_otel-0.1.0-py3-none-any.whl", False),
        ('pip install "dprov-otel[auto] @ git+https://HOST/OWNER/dprov-otel.git"', False),
    ],
)
def test_an_install_by_name_is_recognised(text, is_by_name):
    assert bool(BY_NAME.search(text)) == is_by_name


def test_nothing_installs_the_package_by_name():
    """It is not on PyPI, so the name finds nothing, or a stranger's package."""
    folders = ("docs", "examples", "ci-templates", "conformance", "dprov_otel", "analyzer")
    files = [*ROOT.iterdir(), *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    found = [
        f"{file.relative_to(ROOT)}: {match[0]}"
        for file in files
        if file.suffix in (".md", ".py", ".yml", ".yaml", ".html") and "node_modules" not in file.parts
        for match in BY_NAME.finditer(file.read_text(encoding="utf-8"))
    ]
    assert found == []
