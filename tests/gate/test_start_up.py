import subprocess
import sys

from tests.cli import saved
from tests.spans import path

_HEAVY = {
    *("httpx", "psycopg", "sqlite3", "genai_prices", "numpy", "lark", "jsonschema"),
    *("starlette", "uvicorn", "jinja2", "grpc", "google.protobuf", "opentelemetry"),
    *("yaml", "zoneinfo", "sqlglot", "tree_sitter", "dprov_otel.case_files"),
    *("dprov_analyzer.baseline.file.document", "dprov_analyzer.rules.assertions"),
}


def test_a_gate_of_two_files_loads_nothing_heavy(tmp_path):
    saved(tmp_path / "golden.json", path("search verify").spans)
    saved(tmp_path / "candidate.json", path("search").spans)
    command = "-X importtime -m dprov_analyzer gate --golden golden.json --candidate candidate.json"
    done = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "verify is gone" in done.stdout and "dprov_analyzer.gate.judge" in loaded
    assert not loaded & _HEAVY
