"""A baseline file as people save it, and as they break it."""

from random import Random

import pytest

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.gate.baseline_files import file_name, read_baseline, read_folder
from dprov_analyzer.gate.baseline_writing import baseline_text
from tests.baselines.files import gate
from tests.spans import agent, run_of, together, tool


def support(*more):
    looks = together(tool("search", {"query": "where is my parcel"}), tool("lookup", {"ids": [1, 2]}))
    return run_of(agent("support", looks, *more, tool("refund", {"amount": 10, "note": None})))


TEXT = baseline_text([support(), support(), support(tool("think", error="failed"))])


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    file = tmp_path / "case.toml"
    file.write_text(TEXT)
    expected = read_baseline(file)
    file.write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert read_baseline(file) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 3", "version = 4", "Upgrade dprov-otel"),
        ("version = 3", 'version = "1"', "version: expected"),
        ("version = 3", "", "not a baseline"),
        ("version = 3", "<<<<<<< HEAD", "not valid TOML"),
        ("required = true", "requierd = true", "Did you mean 'required'"),
        ("required = true", 'required = "yes"', "steps.lookup"),
        ("count = [1, 1]", "count = [2, 1]", "wrong way round"),
        ('after = ["lookup"', 'after = ["lokup"', "'lokup', which is not a step"),
        ('"  lookup"', '"      lookup"', "indented too far"),
        ("[failed]", "[faild]", "unknown note 'faild'"),
        ("runs = 2", "runs = 1000000000", "limit of 10,000 runs"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    assert old in TEXT
    with pytest.raises(SettingsError, match=f"^case.toml: .*{message}"):
        gate(TEXT.replace(old, new, 1), support())


def test_a_damaged_file_gives_a_verdict_or_a_message():
    random, candidate, outcomes = Random(0), support(tool("wander")), set()
    values = [
        "0",
        "-1",
        "99",
        "nan",
        "true",
        '""',
        '"refund"',
        '"&"',
        "[]",
        "[0, 0]",
        "[[]]",
        "{}",
        "10:00:00",
    ]
    values += [
        "[2025-01-01]",
        "[{ a = nan }]",
        '["refund"]',
        '["x [turn=0 mirror=9]"]',
        "{ varies = { a = 9 } }",
    ]
    for _ in range(600):
        lines = TEXT.splitlines()
        for _ in range(random.randint(1, 2)):
            at = random.randrange(len(lines))
            line, cut = lines[at], random.randrange(len(lines[at]) + 1)
            lines[at] = random.choice(
                [
                    "",
                    random.choice(lines),
                    line[:cut] + line[cut + 1 :],
                    f"{line.partition('=')[0]}= {random.choice(values)}",
                ]
            )
        try:
            outcomes.add(gate("\n".join(lines), candidate).verdict)
        except SettingsError as error:
            assert str(error).startswith("case.toml: ")
            outcomes.add("refused")
    assert len(outcomes) > 2


def test_contexts_get_file_names_that_are_safe_and_distinct():
    contexts = [
        "refund",
        "Refund",
        "../refund",
        "a/b",
        "a:b",
        "con",
        "dprov",
        "",
        "天气",
        "x" * 300,
        "x" * 301,
    ]
    names = [file_name(each) for each in contexts]
    assert names[0] == "refund.toml"
    assert len({name.lower() for name in names}) == len(contexts)
    for name in names:
        assert name.isascii() and len(name) < 100 and not set(name) & set("/\\:")
        assert name.partition(".")[0] not in ("", "con", "dprov")


def test_two_files_of_one_context_are_refused(tmp_path):
    for name in ("a.toml", "b.toml"):
        (tmp_path / name).write_text(TEXT)
    with pytest.raises(SettingsError, match="the same context"):
        read_folder(tmp_path)
