import re
from pathlib import Path

import pytest

from dprov_analyzer.rules.parse import RULE_TYPES
from dprov_analyzer.settings import load_rules_file

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = [
    pytest.param(language, text, id=f"{page}-{language}")
    for page in ("settings", "actions", "inspect", "migrating")
    for language, text in re.findall(
        r"```(toml|json|python)\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.S
    )
]


@pytest.mark.parametrize(("language", "text"), EXAMPLES)
def test_the_examples_work(language, text, tmp_path):
    if language == "python":
        exec(text, {})
    else:
        (tmp_path / f"example.{language}").write_text(text)
        loaded = load_rules_file(tmp_path / f"example.{language}")
        assert loaded.rules or loaded.policy.steps


@pytest.mark.parametrize("kind", RULE_TYPES)
def test_every_key_of_every_rule_is_documented(kind):
    page = (DOCS / "settings.md").read_text("utf-8")
    row = re.search(rf"^\| `{kind}` \|.*", page.partition("## Rules")[2], re.M)[0]
    keys = set(RULE_TYPES[kind].__struct_fields__) - {"name", "severity", "contexts", "message"}
    assert [key for key in keys if f"`{key}`" not in row] == []
