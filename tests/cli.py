"""Run the command in this process, and write runs to files for it."""

from click.testing import CliRunner

from dprov_analyzer.cli import dprov
from dprov_analyzer.otlp.encode import encode_json


def invoke(*arguments):
    return CliRunner().invoke(dprov, [str(each) for each in arguments], catch_exceptions=False)


def saved(path, spans):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_json(spans))
    return path
