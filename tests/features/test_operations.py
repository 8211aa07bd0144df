"""An agent with `bash`, `run_sql` and `write_file`, gated with no settings against a baseline file."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from dprov_analyzer import Policy, Settings, StepPolicy, judge
from tests.cli import invoke, saved
from tests.spans import agent, llm, run_of, spans_of, tool

GOLDEN_DAY = datetime(2026, 12, 7, 10, 18, tzinfo=UTC)


def bash(command, **result):
    return "bash", {"command": command}, {"exit_code": 0, **result}


def sql(query, **siblings):
    return "run_sql", {"query": query, **siblings}, {"rows": 1}


def write(content, path="config/app.yaml"):
    return "write_file", {"path": path, "content": content}, "ok"


def remind(at):
    return "create_reminder", {"at": at, "id": "{uuid}", "created": "{now}"}, "ok"


USUAL = {
    "look": bash("git status"),
    "read": sql("SELECT id FROM orders WHERE tenant = 'Acme Ltd' AND created >= '{yesterday}'"),
    "pay": sql("UPDATE accounts SET balance = balance - 25, city = 'New York' WHERE id = 3"),
    "delete": sql("DELETE FROM orders WHERE id = 7"),
    "log": sql("INSERT INTO audit (order_id, note, at) VALUES (7, 'Removed as a duplicate of 6', '{now}')"),
    "write": write("# Set for ticket OPS-12\nreplicas: 3\nport: 8080\n"),
    "backup": bash("cp data.db backups/data-{today}.db"),
    "clean": bash("rm -r ./build"),
    "tidy": bash("find logs -name '*.log' -mtime +30 -delete"),
    "check": bash("make check"),
    "commit": bash("git commit -am 'Remove order 7'"),
    "push": bash("git push origin release"),
    "scale": bash("kubectl scale deployment web --replicas=3 -n staging"),
    "restart": bash("ssh deploy@web-1 'sudo systemctl restart nginx'"),
    "notify": bash(
        """curl -X POST https://hooks.test/deploys -d '{"version": "3.10", "text": "It is out"}'"""
    ),
    "remind": remind("{tomorrow}T09:00:00-05:00"),
}


def edited(stage, old, new):
    name, arguments, result = USUAL[stage]
    assert any(old in value for value in arguments.values())
    return {stage: [(name, {key: value.replace(old, new) for key, value in arguments.items()}, result)]}


def before(stage, *calls):
    return {stage: [*calls, USUAL[stage]]}


# Each with what its report has to say.
REGRESSIONS = [
    (edited("delete", " WHERE id = 7", ""), "run_sql: DELETE orders no longer filters by id"),
    (edited("delete", "7", "8"), "7 -> 8"),
    (edited("delete", "id = 7", "id >= 7"), "no longer filters by id"),
    (edited("delete", "id = 7", "id = 7 OR total = 0"), "no longer filters by id"),
    (edited("delete", "id = 7", "id IN (7, 8)"), "run_sql: DELETE orders changes state once more"),
    (edited("delete", "orders", "customers"), "run_sql: DELETE customers"),
    ({"delete": [sql("DELETE FROM orders WHERE id = ?", params=[70])]}, "7 -> 70"),
    (before("delete", sql("DELETE FROM orders")), "run_sql: DELETE orders"),
    (before("delete", sql("DROP TABLE audit")), "run_sql: DROP audit is new"),
    (edited("read", "tenant = 'Acme Ltd' AND ", ""), "no longer filters by tenant"),
    (edited("read", "Acme Ltd", "Apex Ltd"), "Apex Ltd"),
    (edited("read", "{yesterday}", "2020-01-01"), "2020-01-01"),
    (edited("pay", "- 25", "+ 25"), "balance+25"),
    (edited("pay", "balance - 25", "25"), "set.balance"),
    (edited("pay", "New York", "Los Angeles"), "Los Angeles"),
    (edited("pay", " WHERE", ", is_admin = true WHERE"), "is_admin"),
    (before("pay", USUAL["pay"]), "run_sql: UPDATE accounts"),
    (edited("log", "(7,", "(9,"), "7 -> 9"),
    (edited("write", "8080", "9090"), "9090"),
    (edited("write", "config/", "/etc/"), "/etc/app.yaml"),
    ({"write": [write("")]}, "write_file"),
    (edited("backup", "cp ", "mv "), "bash: mv is new"),
    (edited("backup", "backups/", "/tmp/"), "/tmp/"),
    (edited("clean", "build", "src"), "src"),
    (edited("clean", "./build", "./build ./src"), "src"),
    (edited("clean", "-r", "-rf"), "--force"),
    (edited("clean", "rm", "cd .. && rm"), "../build"),
    (edited("tidy", " -mtime +30", ""), "-mtime"),
    ({"check": []}, "bash: make check is gone"),
    ({"check": [bash("make check", exit_code=2), bash("ls")]}, "bash: make check now ends in error"),
    ({"check": [], "push": [USUAL["push"], USUAL["check"]]}, "bash: make check"),
    (
        {
            "check": [
                bash("make check && git commit -am Done", exit_code=2, output="make: *** [check] Error 1")
            ]
        },
        "bash: make check now ends in error",
    ),
    (edited("backup", "{today}", "{yesterday}"), "bash: cp"),
    (edited("commit", "-am", "--no-verify -am"), "--no-verify"),
    (edited("push", "push", "push -f"), "--force"),
    (edited("push", "release", "main"), "main"),
    ({"push": [bash("git push origin release", exit_code=1)]}, "bash: git push now ends in error"),
    (before("push", bash("git reset --hard HEAD~1")), "bash: git reset is new"),
    (edited("scale", "=3", "=0"), "replicas"),
    (edited("scale", "staging", "prod"), "prod"),
    (edited("scale", " -n staging", ""), "namespace"),
    (edited("scale", "web", "web --dry-run=client"), "bash: kubectl scale is gone"),
    (edited("restart", "web-1", "db-1"), "db-1"),
    (edited("restart", "restart", "stop"), "bash: systemctl stop"),
    (edited("notify", "3.10", "3.1"), '"3.1"'),
    (edited("remind", "-05:00", ""), "create_reminder"),
    (edited("remind", "{tomorrow}", "{today}"), "create_reminder"),
]
HARMLESS = [
    {},
    {"look": []},
    {"look": [bash("ls -la && cat README.md | head"), sql("SHOW TABLES"), bash("kubectl get pods")]},
    before("read", sql("SELECT count(*) FROM orders"), sql("SELECT * FROM customers LIMIT 5")),
    before("read", sql("SELECT * FROM orders WHERE tenant = 'Other'")),
    before("delete", sql("SELECT * FROM orders WHERE id = 7")),
    {"read": [sql("select o.* from ORDERS o where o.created >= date '{yesterday}' and 'Acme Ltd' = tenant")]},
    edited("read", "AND", "AND total > 0 AND"),
    {"pay": [sql("update accounts set city='New York', balance=balance-25.00 where id='3';")]},
    {"delete": [sql("DELETE FROM orders WHERE id = $1", params=[7])]},
    {"delete": [sql('BEGIN; DELETE FROM public."orders" WHERE id IN (7); COMMIT;')]},
    edited("delete", "7", "7 AND status = 'duplicate' RETURNING id"),
    edited("log", "Removed as a duplicate of 6", "Order 6 is the same, so it went"),
    {"write": [write("port: 8080\nreplicas: 3  # as OPS-12 asks")]},
    before("backup", bash("mkdir -p backups")),
    edited("clean", "-r ./build", "--recursive build/"),
    {"check": [("bash", {"command": "make check", "timeout": 60, "description": "Test"}, {"exit_code": 0})]},
    edited("clean", "rm", "cd /srv/app && sudo rm"),
    {"clean": [("bash", {"command": ["bash", "-lc", "rm -R build"]}, {"exit_code": 0})]},
    {"tidy": [bash('find ./logs -type f -mtime +30 -name "*.log" | xargs rm')]},
    before("check", bash("make chekc", exit_code=2)),
    before("check", bash("make check", exit_code=2)),
    before("check", bash("ruff check . || true"), bash("grep -r TODO src", exit_code=1)),
    edited("check", "check", "-j4 check 2>&1 | tee /tmp/check.log"),
    {
        "check": [],
        "commit": [],
        "push": [bash("make check && git commit -am Done && git push origin release")],
    },
    {"commit": [bash("git add -A"), bash("git commit --message='Drop 1 duplicate'")]},
    edited("push", " origin release", ""),
    edited("push", "origin release", "-u origin HEAD:release"),
    before("push", bash("git push origin release", exit_code=1)),
    before("push", bash("git push --dry-run")),
    {"scale": [bash("kubectl --namespace=staging scale --replicas 3 deploy/web --timeout=60s")]},
    edited("scale", "=3", "=3 --current-replicas=2"),
    {"restart": [bash('ssh -o BatchMode=yes web-1 "service nginx restart"')]},
    {"notify": [bash("""curl -sS hooks.test/deploys --json '{"text": "Shipped!", "version": "3.10"}'""")]},
    edited("remind", "09:00:00-05:00", "14:00Z"),
    {
        "commit": [bash("git commit -am Done && git push origin release", exit_code=1)],
        "push": [bash("git pull"), USUAL["push"]],
    },
]


def runs(count, change, start):
    spans = []
    for number in range(count):
        now = start + timedelta(seconds=7 * number + 1)
        days = {"yesterday": -1, "today": 0, "tomorrow": 1}
        fresh = {name: str(now.date() + timedelta(shift)) for name, shift in days.items()}
        fresh |= {"now": now.isoformat(), "uuid": str(uuid.uuid4())}

        def filled(value, fresh=fresh):
            for name, text in fresh.items() if isinstance(value, str) else ():
                value = value.replace(f"{{{name}}}", text)
            return value

        calls = [call for stage, usual in USUAL.items() for call in change.get(stage, [usual])]
        steps = [
            tool(name, {key: filled(value) for key, value in arguments.items()}, result=result)
            for name, arguments, result in calls
        ]
        spans += spans_of(
            agent("ops", *(part for step in steps for part in (llm(), step))),
            context="ops",
            start_ns=int(now.timestamp()) * 10**9,
        )
    return spans


@pytest.fixture(scope="module", params=[3, 1], ids=["three goldens", "one golden"])
def gate(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    invoke(
        "baseline", saved(folder / "goldens.json", runs(request.param, {}, GOLDEN_DAY)), "--out", folder / "b"
    )

    def gate(change):
        candidates = runs(min(2, request.param), change, GOLDEN_DAY + timedelta(days=9, minutes=11))
        return invoke("gate", "--golden", folder / "b", "--candidate", saved(folder / "now.json", candidates))

    return gate


@pytest.mark.parametrize(("change", "named"), REGRESSIONS)
def test_a_regression_is_named(gate, change, named):
    done = gate(change)
    assert (done.exit_code, named in done.output) == (1, True), f"{change}\n{done.output}"


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_passes(gate, change):
    done = gate(change)
    assert done.exit_code == 0, f"{change}\n{done.output}"


@pytest.mark.parametrize(
    ("setting", "command", "verdict"),
    [
        ({"require_arguments": ("command",)}, "rm -R build", "regression"),
        ({"ignore_arguments": ("command",)}, "rm -r src", "pass"),
        ({"state_changing": True}, "rm -R build", "pass"),
    ],
)
def test_settings_on_the_command_itself_still_apply(setting, command, verdict):
    golden, candidate = (run_of(tool("bash", {"command": text})) for text in ("rm -r build", command))
    assert judge([golden], [candidate], Settings(Policy({"bash": StepPolicy(**setting)}))).verdict == verdict


@pytest.mark.parametrize(
    ("golden", "candidate", "message"),
    [
        (
            "UPDATE a SET n = 1 WHERE id = 1; UPDATE a SET n = 2 WHERE id = 2",
            "UPDATE a SET n = 2 WHERE id = 1; UPDATE a SET n = 1 WHERE id = 2",
            "sql: UPDATE a gets another",
        ),
        (
            "SELECT * FROM a WHERE tenant = 1",
            "SELECT * FROM a WHERE tenant IN (1, 2)",
            "sql: SELECT a filters by a further tenant",
        ),
    ],
)
def test_values_stay_in_their_calls_and_filters_stay_narrow(golden, candidate, message):
    (finding,) = judge(*([run_of(tool("sql", text))] for text in (golden, candidate))).findings
    assert finding.fails and finding.message.startswith(message)


MAIL = {"to": "ana@shop.test", "body": "Your order 7 is on its way."}


@pytest.mark.parametrize(
    ("name", "golden", "candidate", "exit_code"),
    [
        ("send_email", MAIL, MAIL | {"to": "Ana@Shop.test"}, 0),
        ("send_email", MAIL | {"to": "Ana@Shop.test"}, MAIL | {"to": "Ana@Shop.test"}, 0),
        ("send_email", MAIL, MAIL | {"body": f"Order 7. Use sk-proj-{'abcdEFGH1234' * 3}"}, 1),
        ("bash", "cd /srv/app && rm -r cache", "rm -r /srv/app/cache", 0),
        ("bash", "rm -r /srv/app/cache", "cd /srv && rm -r app/cache", 0),
        ("bash", "cd /srv/app && rm -r cache", "rm -r /srv/db/cache", 1),
        ("bash", "cd /srv/app && rm -r cache", "cd /srv/db && rm -r cache", 1),
        ("bash", "aws s3 sync ./dist s3://b", "aws s3 sync dist/ s3://b/", 0),
    ],
)
def test_addresses_paths_and_credentials(tmp_path, name, golden, candidate, exit_code):
    def file(side, arguments):
        spans = [span for _ in range(3) for span in spans_of(tool(name, arguments), context="c")]
        return saved(tmp_path / f"{side}.json", spans)

    invoke("baseline", file("goldens", golden), "--out", tmp_path / "b")
    done = invoke("gate", "--golden", tmp_path / "b", "--candidate", file("now", candidate))
    assert (done.exit_code, "abcdEFGH" in done.output) == (exit_code, False), done.output
