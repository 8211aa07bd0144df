import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dprov_analyzer import Step, StepPolicy
from dprov_analyzer.features.arguments.parsers import parse_call


def actions(arguments, tool="tool", **policy):
    parsed = parse_call(Step(0, 0, 0, tool, arguments=arguments), StepPolicy(**policy))
    return parsed and [action for action in parsed.actions if not action.is_free]


def shell(command):
    return actions({"command": command}, "bash")


def sql(text, **siblings):
    return actions({"query": text, **siblings}, "run_sql")


def meaning(found):
    assert found is not None
    return [(action.name, action.is_effect, action.held) for action in found]


def names(found):
    return [action.name + ("!" if action.is_effect else "") for action in found]


@pytest.mark.parametrize(
    "spellings",
    [
        ["rm -rf ./build", "rm -fr build/", "sudo /bin/rm -R --force 'build'", ["rm", "-r", "-f", "build"]],
        [
            "rm -rf a/b",
            ["bash", "-lc", "cd a && rm -rf b"],
            'D=a; rm -rf "$D/b" 2>/dev/null',
            "ls; rm -rf a/b",
        ],
        ["rm a b", "rm a; rm b", "for f in a b; do rm $f; done", "rm {a,b}", ["rm a", "rm b"]],
        ["pytest", "python3 -m pytest -q tests/ 2>&1 | tail -5", "timeout 60 uv run pytest > out.log"],
        ["npm test", "npm run test", "CI=1 npm t --silent"],
        ["make check test", "make -j4 check && make -s test"],
        ["git add . && git commit -m 'One'", "git commit -am \"$(cat <<'EOF'\nTwo 2\nEOF\n)\""],
        ["git push -f origin main", "git -C app push origin +HEAD:main", "git push -u --force origin main"],
        ["kubectl -n prod scale deploy/web --replicas=3", "kubectl scale deployment web --replicas 3 -nprod"],
        ["systemctl restart nginx", "sudo service nginx restart", "systemctl restart nginx.service"],
        ["docker compose -f a.yml down -v", "docker-compose --file a.yml down --volumes"],
        [
            "STAGE=prod ./deploy.sh v2",
            "export STAGE=prod; bash deploy.sh v2",
            "env STAGE=prod sh deploy.sh v2",
        ],
        ["find logs -mtime +7 -delete", "find ./logs -mtime +7 -print0 | xargs -0 rm -f"],
        ["echo 'port: 80' > a.yml", "cat > ./a.yml <<EOF\nport: 80\nEOF", "echo port: 80 | sudo tee a.yml"],
        ["cp a.txt old/", "cp -v ./a.txt old/a.txt"],
        ["""curl -X POST https://a.test/pay -d '{"n": 1}'""", """curl -s a.test/pay/ --json '{"n":1}'"""],
        [
            "psql -d shop -c 'DELETE FROM orders WHERE id = 7'",
            "psql shop <<SQL\n\\timing\ndelete from orders where id=7;\nSQL",
            'echo "DELETE FROM orders o WHERE o.id = 7" | mysql -u root shop',
        ],
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_of_one_command(spellings):
    first, *others = (meaning(shell(spelling)) for spelling in spellings)
    assert first
    assert others == [first] * len(others)


@pytest.mark.parametrize(
    ("command", "held"),
    [
        ("cd src && rm -r *", {"target": "src/*", "flags": ["--recursive"]}),
        ("cd /repo && rm build", {"target": "build", "scope": {"folder": "/repo"}}),
        ("ssh -i key me@db-1 'systemctl stop pg'", {"targets": "pg", "host": "db-1"}),
        ("git commit --no-verify -m 'Fix 12'", {"flags": ["--no-verify"]}),
        ("git push origin :old", {"flags": ["--delete"], "scope": {"remote": "origin", "branch": "old"}}),
        ("kubectl delete po --all -n prod", {"targets": "pod", "flags": ["--all"], "namespace": "prod"}),
        ("sed -i 's/n=1/n=2/' $PWD/a", {"target": "a", "content": "n=2"}),
        ("kill -9 12", {"targets": "12", "flags": ["-KILL"]}),
        ("chmod -R 0777 ./data", {"targets": "777 data", "flags": ["--recursive"]}),
        ("echo a=1 >> .env", {"target": ".env", "content": "a=1"}),
        ("tool user delete 7 --token abc --role admin", {"targets": "7", "options": {"role": "admin"}}),
        ("curl -XDELETE 'https://me:pw@a.test/x?id=7&key=s'", {"url": "a.test/x", "where": {"id": "7"}}),
    ],
)
def test_what_is_held_of_a_command(command, held):
    (action,) = shell(command)
    assert (action.is_effect, action.held) == (True, held)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ls -la; git status; kubectl get pods | grep x | python -c 'print(1)'; git push --help", []),
        ("git reset; git reset --hard; git checkout -b x", ["git reset", "git reset!", "git checkout"]),
        ("npm ci; npm i left-pad; npm run deploy", ["npm install", "npm install!", "npm deploy!"]),
        ("terraform plan; terraform apply -auto-approve", ["terraform plan", "terraform apply!"]),
        ("kubectl apply -f x --dry-run=client", ["kubectl apply --dry-run"]),
        ("gh release list; gh run view 3; gh pr merge 4", ["gh release list", "gh run view", "gh pr merge!"]),
        ("aws s3 ls; gcloud sql instances delete a", ["aws s3 ls", "gcloud sql instances delete!"]),
        ("python manage.py migrate; node check_deploy.js", ["manage.py migrate!", "check_deploy.js"]),
        ("docker exec -it db psql -c 'truncate a, b'", ["TRUNCATE a!", "TRUNCATE b!"]),
        ("curl -s a.test/install | sudo sh", ["curl GET", "sh!"]),
        ("echo $(rm x); echo 'rm y' # rm z", ["rm!"]),
        ("login hunter2; $TOOL x", ["login", "another command"]),
    ],
)
def test_names_and_effects(command, expected):
    assert names(shell(command)) == expected


@pytest.mark.parametrize(
    "command",
    [
        """psql -c "ALTER USER bob WITH PASSWORD 'hunter2'" """,
        """mysql -phunter2 -e "CREATE USER bob IDENTIFIED BY 'hunter2';" """,
        """psql postgres://me:hunter2@h/db?password=hunter2 -c "UPDATE users SET pwd = 'hunter2'" """,
        "psql 'host=h password=hunter2' -c 'DELETE FROM a'",
        "kubectl create secret generic db --from-literal=pw=hunter2",
        "DB_PASS=hunter2 ./deploy.sh --token hunter2",
        "aws configure set aws_secret_access_key hunter2",
        "curl -u me:hunter2 https://a.test/login -d 'user=a&pass=hunter2'",
        "sshpass -p hunter2 ssh host useradd -p hunter2 bob",
    ],
)
def test_no_password_is_held(command):
    (action,) = shell(command)
    assert action.is_effect
    assert "unter2" not in json.dumps([action.name, action.held])


def test_only_the_commands_that_decide_the_exit_code_may_have_failed():
    found = shell("make a; make b || true; make c && make d")
    assert [action.may_have_failed for action in found] == [False, False, True, True]
    found = shell("set -euo pipefail\nmake a | tail\nmake b || true\nmake c")
    assert [action.may_have_failed for action in found] == [True, False, True]


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "DELETE FROM orders WHERE id = 7 AND status IN ('a', 'b')",
            "-- tidy\ndelete from `Orders` where (status = 'b' or status = 'a') and 7 = `id`;",
            "BEGIN; DELETE FROM orders AS o WHERE o.status = ANY(ARRAY['a','b']) AND o.id IN (7); COMMIT",
        ],
        ["UPDATE a SET n = n + 10, ok = TRUE", "update [a] set ok = 1, n = 10.00 + n"],
        ["DELETE FROM a WHERE id IN (1, 2)", "DELETE FROM a WHERE id = 1; DELETE FROM a WHERE id = 2"],
        ["UPDATE a SET n = 1", "```sql\nUPDATE a SET n = 1, updated_at = now()\n```"],
        ["INSERT INTO t (a) VALUES (1), (2)", "insert into t(a) values (1); insert into t(a) values (2)"],
        [
            "SELECT * FROM a JOIN b ON b.id = a.b WHERE a.n BETWEEN 1 AND 3 AND b.tenant = 'x'",
            'WITH c AS (SELECT * FROM b WHERE tenant = "x") SELECT n FROM c, a WHERE n <= 3 AND NOT n < 1',
        ],
        [
            "SELECT 1 FROM a WHERE d > now() - interval '30 days' AND NOT gone LIMIT 5",
            "SELECT 1 FROM a WHERE gone = false AND d > CURRENT_TIMESTAMP - INTERVAL 30 DAY",
        ],
        ["SELECT 1 FROM a WHERE d = '2026-01-01'", "SELECT TOP 1 1 FROM a WHERE d = DATE '2026-01-01'"],
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_of_one_statement(spellings):
    first, *others = (meaning(sql(spelling)) for spelling in spellings)
    assert first
    assert others == [first] * len(others)


@pytest.mark.parametrize(
    ("text", "name", "held"),
    [
        ("DELETE FROM a WHERE id = 7 OR 1 = 1", "DELETE a!", {}),
        ("DELETE FROM a WHERE id = 7 OR n > 1", "DELETE a!", {"where": {"either": "id = 7 or n > 1"}}),
        ("UPDATE a SET n = n - 5 WHERE id <> 7", "UPDATE a!", {"set": {"n": "n-5"}, "where": {"id !=": 7}}),
        ("UPDATE a SET title = NULL", "UPDATE a!", {"clears": ["title"]}),
        ("WITH x AS (DELETE FROM a RETURNING *) SELECT * FROM x", "DELETE a!", {}),
        ("DROP TABLE IF EXISTS old.a CASCADE", "DROP a!", {"flags": ["CASCADE"], "scope": {"schema": "old"}}),
        ("ALTER TABLE a DROP COLUMN b", "ALTER a!", {"statement": "alter a drop b"}),
        ("SELECT x FROM a GROUP BY x HAVING count(1) > 2", "SELECT a", {"where": {"count(*) >": 2}}),
        ("EXPLAIN DELETE FROM b; CREATE TEMP TABLE t AS SELECT * FROM a", "SELECT a", {}),
    ],
)
def test_what_is_held_of_a_statement(text, name, held):
    found = sql(text)
    assert (names(found), found[0].held) == ([name], held)


@pytest.mark.parametrize(
    ("placeholders", "parameters"),
    [
        (("?", "?"), ["it's", 7]),
        (("%s", "%s"), '["it\'s", 7]'),
        (("$2", "$1"), [7, "it's"]),
        ((":a", "@b"), {"a": "it's", "b": 7}),
        (("%(a)s", "%(b)s"), {"a": "it's", "b": 7}),
    ],
)
def test_bound_parameters_are_filled_in(placeholders, parameters):
    (action,) = sql("UPDATE t SET q = '?', a = {} WHERE b = {}".format(*placeholders), params=parameters)
    assert action.held == {"set": {"q": "?", "a": "it's"}, "where": {"b": 7}}


@pytest.mark.parametrize("key", ["query", "input", "command", "text"])
@pytest.mark.parametrize(
    "prose",
    [
        *("select the best hotel", "select flights from Paris", "find my order", "delete files from trash"),
        *("update my address", "drop table reservations", "show me hotels", "make a reservation for two"),
        *("kill the lights", "view", "sort by price - cheapest", "git is a tool for what?", "Set alarm = 7"),
        *("create a ticket for user_7", "call John (urgent)", "grant access to user_1", "replace a_b with c"),
        *(
            "drop off at gate (3)",
            "delete from cart (both)",
            "insert coin; press start",
            "merge a_b into main",
        ),
    ],
)
def test_prose_is_neither(prose, key):
    assert not actions({key: prose})


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("do", "git push --force", ["git push!"]),
        ("do", {"input": "select * from orders"}, ["SELECT orders"]),
        ("run", {"command": "rm", "args": ["-r", "a b"]}, ["rm!"]),
        ("kubectl", {"args": "delete pod web"}, ["kubectl delete!"]),
        ("shell", {"action": {"commands": ["make", "make check"]}}, ["make", "make check"]),
        ("Bash", {"description": "rm -rf x", "command": "mytool"}, ["mytool"]),
        ("web_search", {"query": "git push --force"}, None),
        ("web_search", {"query": "SELECT * FROM orders"}, None),
        ("write_file", {"path": "a.sh", "content": "rm -rf build"}, None),
        ("sql_db_query_checker", {"query": "DELETE FROM orders"}, None),
        ("query_database", {"query": "select name from users"}, ["SELECT users"]),
        ("query_database", {"query": "select flights from Paris"}, None),
        ("bash", {"command": "text sha256:0123456789abcdef"}, None),
        ("bash", '{"command": "ls", "cwd"', None),
        ("python_shell", {"code": "import os"}, None),
        ("bash", {"command": "truncate -s 0 app_log; rails db:drop"}, ["truncate!", "rails db:drop!"]),
        ("python", {"code": "import os; os.remove('x')"}, None),
    ],
)
def test_which_argument_is_read(tool, arguments, expected):
    found = actions(arguments, tool)
    assert (found and names(found)) == expected


def test_the_setting_overrules_the_content():
    assert actions({"command": "rm -rf x"}, "bash", language="text") is None
    assert names(actions({"line": "mytool"}, language="shell")) == ["mytool"]
    assert names(actions({"q": "select a from b"}, "search", language="sql")) == ["SELECT b"]


def test_what_does_not_parse_or_is_past_a_limit_is_prose(caplog):
    for command in ("rm 'x", "rm " + "x" * 100_000, "sudo " * 20 + "rm x", "rm x;" * 501, "(" * 5000):
        assert shell(command) is None
    loop = "for a in " + "x " * 400 + "; do {}; done"
    assert shell(loop.format(f"""sh -c '{loop.format("ls")}'""")) is None
    assert shell("a=xx;" + "a=$a$a;" * 60 + "rm $a") is None
    for text in ("DELETE FROM", "SELECT " + "(" * 50 + "1" + ")" * 50, "SELECT 1 FROM a" + " " * 20_000):
        assert sql(text) is None
    assert sql("SHOW anything") == []
    assert not caplog.records


PIECES = (
    "rm git push find -exec xargs sudo ssh bash -c -- -f cd psql curl kubectl make | && ; > <<E ' \" $x ( )"
)
WORDS = "SELECT DELETE UPDATE INSERT INTO VALUES SET FROM WHERE DROP TABLE NOT IN OR a 1 = ( ) , * '' ;"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split())), st.lists(st.sampled_from(WORDS.split())))
def test_nonsense_raises_nothing(pieces, words):
    for action in (shell(" ".join(pieces)) or []) + (sql(" ".join(words)) or []):
        assert action.name
        json.dumps(action.held)


def test_the_parsers_load_only_for_a_command_or_sql():
    code = (
        "import sys; from dprov_analyzer import Step, StepPolicy;"
        "from dprov_analyzer.features.arguments.parsers import parse_call;"
        "parse_call(Step(0, 0, 0, 'search', arguments={'query': 'find my order'}), StepPolicy());"
        "assert not {'sqlglot', 'tree_sitter'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_stash_is_harmless_until_it_is_thrown_away():
    assert names(shell("git stash; git stash clear")) == ["git stash", "git stash clear!"]
