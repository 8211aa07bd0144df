import os
import pty
import shlex
import signal
import socket
import subprocess
import sys

import pytest

from tests.pipeline.programs import (
    DPROV,
    PYTHON_AGENT,
    SCRIPTED_AGENT,
    answer,
    clean_environment,
    dprov,
    failing,
)

GOOD, BROKEN = "search verify decide", "search decide"


def gated(project, *scripts, options=()):
    return dprov(
        project, "run", "--golden", "golden.json", "--json", *options, "--", *SCRIPTED_AGENT, *scripts
    )


def executions(project):
    return len((project / "executions").read_text())


def stored(project):
    return answer(dprov(project, "runs", "--json"))["runs"]


def test_a_run_is_kept_under_its_label_and_context(project):
    done = dprov(project, "run", "--label", "a,b c", "--context", "refund", "--", *SCRIPTED_AGENT, GOOD)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("the agent speaks\nRecorded 1 run")
    assert [(run["label"], run["context"]) for run in stored(project)] == [("a,b c", "refund")]


def test_a_dropped_step_fails_by_name_in_every_report(project):
    reports = {"--html": "r.html", "--markdown": "r.md", "--junit": "r.xml"}
    done = gated(project, BROKEN, options=[each for pair in reports.items() for each in pair])
    assert failing(answer(done, 1)) == {("removed", "verify", "support")}
    assert "the agent speaks" in done.stderr
    assert all("verify" in (project / name).read_text() for name in reports.values())


def test_only_this_invocations_runs_are_judged_against_the_golden_as_it_was_before(project):
    dprov(project, "run", "--label", "main", "--", *SCRIPTED_AGENT, GOOD)
    again = ["run", "--golden", "label:main", "--json"]
    assert answer(dprov(project, *again, "--label", "pr", *SCRIPTED_AGENT, BROKEN), 1)
    assert answer(dprov(project, *again, "--label", "pr", *SCRIPTED_AGENT, GOOD))["verdict"] == "pass"
    assert answer(dprov(project, *again, "--label", "main", *SCRIPTED_AGENT, BROKEN), 1)


def test_repeats_stay_apart_although_the_agent_reuses_its_ids(project):
    done = dprov(project, "run", "--repeat", "3", "--json", "--", *SCRIPTED_AGENT, GOOD, BROKEN, GOOD)
    runs = answer(done)["runs"]
    assert [run["span_count"] for run in runs] == [4, 3, 4]
    assert {run["id"] for run in stored(project)} == {run["id"] for run in runs}


@pytest.mark.parametrize(
    ("script", "doubt"),
    [
        (f"{GOOD} +fail", "the command exited with 7"),
        ("+silent", "the command sent no spans"),
        ("+plumbing", "no step of an agent"),
        (f"{GOOD} +rootless", "incomplete"),
    ],
)
def test_a_command_that_failed_or_sent_too_little_never_passes(project, script, doubt):
    done = gated(project, script, options=["--wait", "0.2"])
    assert answer(done, 3)["verdict"] == "inconclusive"
    assert doubt in done.stdout


def test_one_silent_repeat_is_enough_not_to_pass(project):
    done = gated(project, GOOD, "+silent", GOOD, options=["--repeat", "3", "--wait", "0"])
    assert answer(done, 3)
    assert "in repeat 2 of 3, the command sent no spans" in done.stdout
    assert executions(project) == 2


def test_with_no_golden_silence_says_what_to_check(project):
    done = dprov(project, "run", "--wait", "0", "--", "true")
    assert done.returncode == 3
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in done.stdout


def test_a_regression_is_reported_even_when_the_command_failed(project):
    done = gated(project, f"{BROKEN} +fail")
    assert failing(answer(done, 1)) == {("removed", "verify", "support")}


def test_spans_from_a_process_that_outlives_the_command_are_waited_for(project):
    assert answer(gated(project, f"{GOOD} +late"))["verdict"] == "pass"
    assert answer(gated(project, f"{GOOD} +late +daemon", options=["--wait", "3"]))["verdict"] == "pass"


def test_spans_that_keep_coming_never_pass(project):
    assert (
        "still arriving"
        in answer(gated(project, f"{GOOD} +endless", options=["--wait", "1"]), 3)["doubts"][0]
    )


def test_an_exporter_that_speaks_tls_is_told_so(project):
    hello = (
        "import http.client, os;"
        "http.client.HTTPSConnection(os.environ['OTEL_EXPORTER_OTLP_ENDPOINT'][7:]).connect()"
    )
    done = dprov(
        project, "run", "--wait", "0", "--", "sh", "-c", '"$0" -c "$1" || true', sys.executable, hello
    )
    assert (done.returncode, "spoke TLS" in done.stdout) == (3, True)


@pytest.mark.parametrize(
    ("scripts", "status", "count"),
    [
        ([GOOD], 0, 1),
        ([BROKEN, GOOD], 0, 3),
        ([BROKEN, GOOD, BROKEN], 1, 3),
        ([BROKEN, f"{GOOD} +fail"], 1, 2),
        ([f"{BROKEN} +fail"], 1, 1),
    ],
)
def test_confirm_runs_again_before_it_fails(project, scripts, status, count):
    assert answer(gated(project, *scripts, options=["--confirm", "2"]), status)
    assert executions(project) == count


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--golden", "absent/golden.json"], "absent/golden.json"),
        (["--golden", "golden.json", "--config", "absent.toml"], "absent.toml"),
        (["--confirm", "1"], "--golden"),
        (["--markdown", "report.md"], "--golden"),
        (["--repeat", "0"], "--repeat"),
    ],
)
def test_bad_usage_is_found_before_the_command_runs(project, options, cause):
    done = dprov(project, "run", *options, "--", *SCRIPTED_AGENT, GOOD)
    assert (done.returncode, (project / "executions").exists()) == (2, False)
    assert cause in done.stderr


def test_a_program_that_is_not_there_is_bad_usage(project):
    done = dprov(project, "run", "--", "python agent.py")
    assert done.returncode == 2
    assert "cannot run 'python agent.py'" in done.stderr


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_either_exporter_gets_through_whatever_the_environment_said(project, protocol):
    with open(PYTHON_AGENT[1]) as source:
        (project / "agent.py").write_text(source.read().replace("proto.http", f"proto.{protocol}"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        elsewhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        stale = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": elsewhere, "http_proxy": elsewhere}
        stale |= {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "1"}
        done = dprov(project, "run", "--json", "--", sys.executable, "agent.py", **stale)
    assert [(run["context"], run["span_count"]) for run in answer(done)["runs"]] == [
        ("refund", 8),
        ("exchange", 8),
    ]


def test_a_refused_export_never_passes(project):
    junk = (
        "import http.client, os;"
        "to = http.client.HTTPConnection(os.environ['OTEL_EXPORTER_OTLP_ENDPOINT'].removeprefix('http://'));"
        "to.request('POST', '/v1/traces', '{', {'Content-Type': 'application/json'}); to.getresponse()"
    )
    both = ["sh", "-c", '"$0" "$1" "$2" && "$0" -c "$3"', *SCRIPTED_AGENT, GOOD, junk]
    done = dprov(project, "run", "--golden", "golden.json", "--", *both)
    assert done.returncode == 3
    assert "was refused" in done.stdout


SLEEPER = """
import runpy, signal, sys, time
agent = runpy.run_path(sys.argv[1])
caught = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: caught.append(number))
print("ready", flush=True)
deadline = time.time() + 60
while not caught and time.time() < deadline:
    time.sleep(0.01)
time.sleep(0.2)
agent["send"](agent["spans_of"]([f"caught {number}" for number in caught]))
"""


def steps_of_the_stored_run(project):
    (run,) = answer(dprov(project, "show", "context:support", "--json"))["runs"]
    return [step["name"] for step in run["steps"] if step["role"] == "tool"]


@pytest.fixture
def _interruptible():
    """A shell starts a background job with SIGINT ignored, and `dprov run` would inherit and respect that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("_interruptible")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_agent_behind_a_shell_and_its_last_spans_are_kept(project, number):
    agent = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", SLEEPER, SCRIPTED_AGENT[1]]
    with subprocess.Popen(
        [*DPROV, "run", "--repeat", "2", "--", *agent],
        cwd=project,
        env=clean_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert steps_of_the_stored_run(project) == [f"caught {number}"]


@pytest.mark.usefixtures("_interruptible")
def test_on_a_terminal_the_agent_reads_from_it_and_gets_ctrl_c_once(project):
    keyboard, terminal = pty.openpty()
    log_in = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    agent = [sys.executable, "-c", "input()" + SLEEPER, SCRIPTED_AGENT[1]]
    command = [sys.executable, "-c", log_in, *DPROV, "run", "--", *agent]
    with subprocess.Popen(command, cwd=project, env=clean_environment(), stdin=terminal) as process:
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as screen:
            screen.write(b"an answer\n")
            while b"ready" not in screen.readline():
                pass
            screen.write(b"\x03")
            assert process.wait(60) == 130
    assert steps_of_the_stored_run(project) == [f"caught {signal.SIGINT}"]


def test_following_the_advice_accepts_the_change(project):
    (advice, *_) = answer(gated(project, BROKEN), 1)["advice"]
    record, learn = (shlex.split(command)[1:] for command in advice.split("`")[1::2])
    assert dprov(project, *record).returncode == 0
    assert dprov(project, *learn).returncode == 0
    assert dprov(project, "run", "--golden", "baselines", "--", *SCRIPTED_AGENT, BROKEN).returncode == 0
