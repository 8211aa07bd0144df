"""The names that released docs show keep working. `names.toml` and `dprov.toml` list them."""

import inspect
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import httpx
import pytest
import yaml
from msgspec.structs import replace

from dprov_analyzer import InMemoryTraceStore, Server, ServerOptions, load_settings
from dprov_analyzer.cli import dprov
from tests.cli import invoke, saved
from tests.drift.releases import NEW, OLD, release
from tests.spans import agent, llm, spans_of, tool

HERE = Path(__file__).parent
NAMES = tomllib.loads((HERE / "names.toml").read_text(encoding="utf-8"))
IDS = {"GOLDEN": "a" * 32, "CANDIDATE": "b" * 32}


def booking(label, seat, model, trace_id):
    root = agent("desk", llm("book"), tool("book", {"seat": seat}))
    extra = {"session.id": "chat", "gen_ai.request.model": model, "dprov.run.input": "Hello"}
    spans = spans_of(
        root, context="case", label=label, trace_id=trace_id, resource={"service.version": label}
    )
    return [replace(span, attributes={**span.attributes, **extra}) for span in spans]


GOLDEN = booking("main", 1, "gpt-4o", IDS["GOLDEN"])
CANDIDATE = booking("branch", 9, "gpt-4.1", IDS["CANDIDATE"])


def missing_fields(value, listed):
    """Return the listed paths that the JSON value lacks. `a.{b,c}` stands for `a.b` and `a.c`."""

    def paths(value, prefix):
        if isinstance(value, list):
            for item in value:
                yield from paths(item, prefix)
        elif isinstance(value, dict):
            for key, inner in value.items():
                yield prefix + key
                yield from paths(inner, f"{prefix}{key}.")

    words = (word.rstrip("}").partition("{") for word in listed.split())
    return {prefix + name for prefix, _, names in words for name in names.split(",")} - set(paths(value, ""))


def with_ids(address):
    return re.sub("|".join(IDS), lambda match: IDS[match[0]], address)


@pytest.fixture(scope="module")
def client():
    with InMemoryTraceStore() as store:
        store.add_spans([*GOLDEN, *CANDIDATE])
        with (
            Server(store, ServerOptions(grpc=None, http="127.0.0.1:0")) as server,
            httpx.Client(base_url=server.http_url, trust_env=False) as client,
        ):
            yield client


@pytest.mark.parametrize("owners", NAMES["python"])
def test_python_names_and_keyword_arguments(owners):
    for owner in map(resolve_name, owners.split()):
        for word in NAMES["python"][owners].split():
            name, _, keywords = word.rstrip(")").partition("(")
            member = getattr(owner, name)
            if keywords:
                inspect.signature(member).bind_partial(**dict.fromkeys(keywords.split(",")))


@pytest.mark.parametrize("command", NAMES["commands"])
def test_commands_and_flags(command):
    parameters = dprov.get_command(None, command).params
    flags = {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert set(NAMES["commands"][command].split()) - flags == set()


@pytest.mark.parametrize("listing", NAMES["pytest"])
def test_pytest_names(listing, tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "dprov_analyzer.pytest_plugin", "--color=no", listing]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert set(NAMES["pytest"][listing].split()) - set(re.findall(r"[\w@.-]+", printed)) == set()


@pytest.mark.parametrize("part", NAMES["action"])
def test_the_actions_inputs_and_outputs(part):
    action = yaml.safe_load((HERE.parents[1] / "action.yml").read_text(encoding="utf-8"))
    assert set(NAMES["action"][part].split()) - action[part].keys() == set()


def test_settings_keys():
    assert load_settings(HERE / "dprov.toml").max_reruns == 12


def test_json_fields_of_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"golden": GOLDEN, "candidate": CANDIDATE, "old": release(OLD, 50), "new": release(NEW, 50)}
    for name, spans in files.items():
        saved(tmp_path / f"{name}.json", spans)
    Path("dprov.toml").write_text("steps.book.state_changing = true")
    for command, fields in NAMES["json"].items():
        assert missing_fields(json.loads(invoke(*command.split(), "--json").stdout), fields) == set(), command


@pytest.mark.parametrize("address", NAMES["routes"])
def test_routes_and_their_fields(client, address):
    answer = client.get(with_ids(address)).raise_for_status().json()
    assert missing_fields(answer, NAMES["routes"][address]) == set()


def test_pages_answer(client):
    for address in NAMES["pages"]["GET"].split():
        assert client.get(with_ids(address)).status_code == 200, address
    for address in NAMES["pages"]["POST"].split():
        assert client.post(address, json={}).status_code in (200, 400, 422), address
