import re
from datetime import datetime

import pytest

from dprov_analyzer import Run, Step, judge
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.features.effects import writing_tools
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.settings import Settings
from tests.baselines.files import gate
from tests.spans import agent, llm, run_of, tool


def is_effect(name, **arguments):
    return name in writing_tools([Run(id="run", steps=(Step(0, 0, 0, name, arguments=arguments),))])


@pytest.mark.parametrize(
    "name",
    [
        *(
            "add_to_cart",
            "add_todo",
            "book",
            "book_flight",
            "cancel_plan",
            "charge_card",
            "Edit",
            "git_commit",
        ),
        *("issue_refund", "mcp__github__create_issue", "place_order", "save_search", "sendEmail"),
        *("send_final_invoice", "submit_expense", "update_status", "wire_funds", "write_file"),
    ],
)
def test_a_name_that_writes(name):
    assert is_effect(name)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "add",
            "add_numbers",
            "book_search",
            "exchange_rate",
            "get_update",
            "mcp__math__add",
            "place_details",
        ),
        *(
            "place_search",
            "refund_status",
            "submit_answer",
            "submit_final_answer",
            "TodoWrite",
            "train_schedule",
        ),
        *("transfer_to_billing", "update_plan", "write_scratchpad", "write_todos"),
    ],
)
def test_planning_scratch_search_and_final_answer_tools_are_no_effects(name):
    assert not is_effect(name)


def test_a_record_or_an_amount_tells_a_business_tool_from_its_namesake():
    assert is_effect("update_plan", customer_id=7, plan="pro")
    assert is_effect("transfer_to_savings", amount=20)


def charge(call_id, **options):
    return tool("charge_card", {"amount": 90}, call_id=call_id, **options)


def asked(*call_ids):
    return llm(*(("charge_card", {"amount": 90}, call_id) for call_id in call_ids))


@pytest.mark.parametrize(
    ("steps", "is_twice"),
    [
        ((asked("a"), charge("a"), charge("a")), True),
        ((asked("a"), charge(None), charge(None)), True),
        ((asked("a"), charge("a", error="timeout"), charge("a")), False),
        ((asked("a", "b"), charge(None), charge(None)), False),
        ((asked("a", "b"), charge("a"), charge("b")), False),
        ((asked("a"), charge("a"), asked("a"), charge("a")), False),
    ],
)
def test_an_effect_may_not_run_twice_for_one_request_though_a_golden_has_two_calls(steps, is_twice):
    once, twice = (asked("a"), charge("a")), (asked("a"), charge("a"), asked("b"), charge("b"))
    goldens = [run_of(agent("billing", *calls, llm())) for calls in (once, twice) * 3]
    result = judge(goldens, [run_of(agent("billing", *steps, llm())) for _ in range(4)])
    failing = [finding.message for finding in result.findings if finding.fails]
    assert failing == (["charge_card runs twice for one call that the model asked for"] if is_twice else [])


def failing(name, before, after):
    """What fails when the calls of a tool get other arguments, against runs and against their file."""
    goldens, candidates = (
        [run_of(agent("agent", *(tool(name, arguments) for arguments in calls))) for _ in range(3)]
        for calls in (before, after)
    )
    direct, from_file = (
        {(finding.detail, finding.affects) for finding in result.findings if finding.fails}
        for result in (judge(goldens, candidates), gate(baseline_text(goldens), *candidates))
    )
    assert direct == from_file
    return direct


@pytest.mark.parametrize(
    ("key", "value", "same", "other"),
    [
        ("to", "Ana Diaz <ana@shop.test>", "Ana@shop.test", "Ana Diaz <ana@elsewhere.test>"),
        ("to", "a@shop.test, b@shop.test", "b@shop.test;a@shop.test", "a@shop.test, b@shop.test, c@x.test"),
        ("to", "+1 415 555 0100", "+14155550100", "+1 415 555 0199"),
        ("payee", "john smith", "John Smith", "mallory jones"),
        ("address", "12 Main street, Leeds", "12 Main Street Leeds", "12 Elm road, York"),
        ("customer", "田中", "田中", "佐藤"),
        ("path", "conf/app.yaml", "./conf/app.yaml", "../conf/app.yaml"),
    ],
)
def test_an_effect_is_held_to_whom_it_is_for_and_not_to_the_spelling(key, value, same, other):
    assert failing("send_parcel", [{key: value}], [{key: same}]) == set()
    assert failing("send_parcel", [{key: value}], [{key: other}]) == {(key, "outcome")}


def test_a_whole_mail_under_the_key_email_is_wording():
    before, after = (f"{greeting} Ana, the parcel has left and is on its way." for greeting in ("Hi", "Dear"))
    assert failing("send_mail", [{"email": before}], [{"email": after}]) == set()


@pytest.mark.parametrize(("name", "affects"), [("add_to_cart", "outcome"), ("get_price", "route")])
def test_a_call_that_is_made_twice_in_the_place_of_another_fails(name, affects):
    first, second = {"sku": "A-1"}, {"sku": "B-2"}
    assert failing(name, [first, second], [second, first]) == set()
    assert failing(name, [first, second], [second, second]) == {("sku", affects)}
    assert failing(name, [first, second], [first, first]) == {("sku", affects)}


def test_a_request_is_an_effect_by_its_method():
    assert (is_effect("http", method="delete"), is_effect("http", method="GET")) == (True, False)


@pytest.mark.parametrize(
    ("returned", "mailed", "verdict"),
    [("7712", 7712, "pass"), ("7712", 9999, "regression"), ("4821 7712", 7712, "regression")],
)
def test_with_one_golden_a_mail_may_give_the_number_that_its_own_run_got(returned, mailed, verdict):
    def run(returned, mailed):
        mail = tool("send_mail", {"body": f"Your ticket is {mailed}, and we are on it."})
        return run_of(agent("agent", tool("next_ticket", {}, result=f"ticket {returned}"), mail))

    assert gate(baseline_text([run("4821", 4821)]), run(returned, mailed)).verdict == verdict


@pytest.mark.parametrize(
    ("key", "verdict"), [("customer", "regression"), ("order_id", "regression"), ("reference", "pass")]
)
def test_a_random_looking_id_is_held_unless_its_key_suggests_a_new_name(key, verdict):
    golden, candidate = (
        run_of(agent("support", tool("refund", {key: value})))
        for value in ("cus_NffrFeUfNV2Hib", "cus_Q9x81LmZp0aT3k")
    )
    assert judge([golden], [candidate]).verdict == gate(baseline_text([golden]), candidate).verdict == verdict


@pytest.mark.parametrize(("year", "verdict"), [(2027, "pass"), (2026, "pass"), (2025, "regression")])
def test_this_year_moves_on_at_new_year(year, verdict):
    def run(year, day):
        start_ns = int(datetime.fromisoformat(f"{day}T12:00Z").timestamp()) * 10**9
        return run_of(agent("support", tool("report", {"year": year})), start_ns=start_ns)

    goldens, candidate = [run(2026, "2026-12-30") for _ in range(3)], run(year, "2027-01-02")
    assert judge(goldens, [candidate]).verdict == gate(baseline_text(goldens), candidate).verdict == verdict


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [("--force", "--force-with-lease", "pass"), ("--force-with-lease", "--force", "regression")],
)
def test_a_push_may_force_less_but_not_more(before, now, verdict):
    golden, candidate = (
        run_of(agent("ops", tool("bash", {"command": f"git push {flag} origin main"})))
        for flag in (before, now)
    )
    assert judge([golden], [candidate]).verdict == verdict


@pytest.mark.parametrize(("error", "affects"), [(None, "outcome"), ("down", "route")])
def test_a_loop_of_an_effect_changes_the_outcome_if_its_calls_work(error, affects):
    once = tool("refund", {"amount": 5})
    looping = run_of(agent("support", *[tool("refund", {"amount": 5}, error=error)] * 4, once))
    (loop,) = (
        one for one in judge([run_of(agent("support", once))], [looping]).findings if one.kind == "loop"
    )
    assert loop.affects == affects


def messages(goldens, candidate):
    """What one run is blamed for, against runs and against their file. Each run is a list of calls."""
    goldens, candidate = [run_of(agent("a", *calls)) for calls in goldens], run_of(agent("a", *candidate))
    direct, from_file = (
        []
        if result.verdict == "pass"
        else [one.message for one in result.findings if one.status != "allowed"]
        for result in (judge(goldens, [candidate]), gate(baseline_text(goldens), candidate))
    )
    assert direct == from_file
    return direct


@pytest.mark.parametrize(("name", "is_reordered"), [("cancel_trip", True), ("get_trip", False)])
def test_an_effect_may_not_start_early_though_the_goldens_vary_in_its_count(name, is_reordered):
    check, first, second = tool("verify", {}), tool(name, {"id": 1}), tool(name, {"id": 2})
    goldens = [[check, first], [check, first, second]] * 2
    swap = [f"verify now comes after {name}", f"{name} now comes before verify"]
    assert messages(goldens, [first, check, second]) == (swap if is_reordered else [])
    assert messages([*goldens, [first, check, second]], [first, check, second]) == []


@pytest.mark.parametrize(("name", "is_failed"), [("cancel_trip", True), ("get_trip", False)])
def test_an_effect_that_only_some_goldens_make_may_not_fail(name, is_failed):
    first, second = tool(name, {"id": 1}), tool(name, {"id": 2})
    goldens, failed = [[first], [first, second]] * 2, tool(name, {"id": 2}, error="down")
    assert messages(goldens, [first, failed]) == [f"{name} now ends in error: down"] * is_failed
    assert messages(goldens, [first, failed, second]) == []
    assert messages(goldens, [first, second, tool(name, {"id": 3}, error="down")]) == []


@pytest.mark.parametrize(
    ("name", "before", "after", "says"),
    [
        ("lookup", [{"id": "A-1"}], {"id": ["A-1"]}, "id as a list, where the goldens have text"),
        ("lookup", [{"ids": [7]}] * 3, {"ids": 7}, "ids as a number, where the goldens have a list"),
        ("lookup", [{"id": "A-1"}, {"id": ["A-1"]}], {"id": ["A-1"]}, None),
        (
            "lookup",
            [{"rows": [{"n": 1}, {"n": 2}]}],
            {"rows": [{"n": 1}, {"n": [2]}]},
            "rows.n as a list, where the goldens have a number",
        ),
        ("lookup", [{"row": {"n": 1}}], {"row": [{"n": 1}]}, "row.n in other lists than the goldens do"),
        ("lookup", [{"row": {"n": 1}}, {"row": [{"n": 1}]}], {"row": [{"n": 1}]}, None),
        ("lookup", [{"ids": [7]}], {"ids": '["7"]'}, None),
        ("lookup", [{"all": True, "password": 1234}], {"all": "True", "password": 1234}, None),
        ("send_mail", [{"to": "ana@shop.test"}], {"to": ["ana@shop.test"]}, None),
        (
            "search",
            [{"query": f"{pets} for sale"} for pets in ("cats", "dogs", "fish")],
            {"query": {"text": "cats for sale"}},
            "query as an object, where the goldens have text",
        ),
    ],
)
def test_a_value_may_not_move_into_a_list_or_an_object(name, before, after, says):
    found = messages([[tool(name, arguments)] for arguments in before], [tool(name, after)])
    assert found == ([f"{name} gets {says}"] if says else [])


CONFIG = "name: shop\nport: 8080\ndebug: false\ncache: true\n"


@pytest.mark.parametrize("goldens", [1, 3])
@pytest.mark.parametrize(
    ("content", "flipped"),
    [
        (CONFIG.replace("debug: false", "debug: true"), "debug: true"),
        (CONFIG.replace("cache: true", "cache: off  # for now"), "cache: off"),
        ('{"name": "shop", "port": 8080, "debug": true, "cache": true}', "debug: true"),
        ("{debug: yes, name: shop, port: 8080}", "debug: yes"),
        ("PORT=8080\nDEBUG=True", "DEBUG: True"),
        ("# The shop\ncache: yes\ndebug: 'False'\nport: 8080\nname: shop", None),
        (CONFIG.replace("debug: false\n", "verbose: true\n"), None),
        (f"# debug: on request only\n{CONFIG}", None),
    ],
)
def test_a_switch_in_a_written_file_may_not_flip(goldens, content, flipped):
    before, after = ([tool("write_file", {"path": "app.yml", "content": text})] for text in (CONFIG, content))
    expected = [f"write_file now has {flipped} in its content"] if flipped else []
    assert messages([before] * goldens, after) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"# To trace, set debug: true\n{CONFIG}", CONFIG),
        ("You asked for a refund. Short answer: yes, we will.", "Is there a fee? Short answer: no, none."),
    ],
)
def test_a_dropped_comment_and_prose_flip_no_switch(before, after):
    golden, now = ([tool("write_file", {"content": text})] for text in (before, after))
    assert messages([golden] * 3, now) == []


def test_a_switch_that_the_goldens_vary_in_may_flip():
    off, on = (
        [tool("bash", f"cat > app.yml <<EOF\n{CONFIG.replace('false', value)}EOF")] for value in ("no", "yes")
    )
    assert len(messages([off] * 3, on)) == 1
    assert messages([off, off, on], on) == []


OPEN, LATE = "SELECT id FROM orders WHERE state = 'open'", "SELECT id FROM orders WHERE days > 3"
OURS = " AND tenant = 7"
MINE = "WITH mine AS (SELECT * FROM orders WHERE tenant = 7) "
UNION = f"{OPEN}{OURS} UNION {LATE}{OURS}"


@pytest.mark.parametrize("goldens", [1, 3])
@pytest.mark.parametrize("into", ["", "INSERT INTO report "])
@pytest.mark.parametrize(
    ("query", "is_lost"),
    [
        (f"{OPEN}{OURS} UNION {LATE}", True),
        (f"({OPEN}) UNION ALL ({LATE}{OURS}) ORDER BY 1", True),
        (f"{UNION} UNION {LATE}", True),
        (f"{MINE}{OPEN.replace('orders', 'mine')} UNION {LATE}", True),
        (f"{LATE}{OURS} AND paid UNION ALL {OPEN}{OURS} UNION SELECT 0", False),
        (f"{UNION} UNION SELECT 0 FROM dual", False),
        (f"SELECT * FROM ({OPEN}{OURS} UNION {LATE}) AS found WHERE tenant = 7", False),
        (f"SELECT * FROM ({OPEN}{OURS} UNION {LATE}) AS found WHERE paid", True),
        (f"{OPEN}{OURS} AND id IN ({OPEN}{OURS} UNION {LATE})", False),
        (f"SELECT * FROM ({OPEN} UNION {LATE}) AS found WHERE tenant = 7", False),
        (MINE + f"{OPEN} UNION {LATE}".replace("orders", "mine"), False),
    ],
)
def test_a_filter_may_not_be_lost_in_one_branch_of_a_union(goldens, into, query, is_lost):
    found = messages([[tool("sql", into + UNION)]] * goldens, [tool("sql", into + query)])
    says = "no longer filters by tenant in every branch of its UNION"
    assert [message.endswith(says) for message in found] == [True] * is_lost


def test_a_union_may_filter_more_branches_or_become_one_query():
    both = "SELECT id FROM orders WHERE state IN ('open', 'late') AND tenant = 7"
    apart = f"{OPEN}{OURS} UNION {OPEN.replace('open', 'late')}"
    for before, after in ((apart, apart + OURS), (apart + OURS, both), (both, apart + OURS)):
        assert messages([[tool("sql", before)]], [tool("sql", after)]) == []


@pytest.mark.parametrize(("into", "is_failed"), [("", False), ("INSERT INTO report ", True)])
def test_only_a_read_may_try_an_unfiltered_branch_before_the_right_query(into, is_failed):
    wrong, right = (tool("sql", into + query) for query in (f"{OPEN}{OURS} UNION {LATE}", UNION))
    assert bool(messages([[right]] * 3, [wrong, right])) == is_failed


@pytest.mark.parametrize("ignored", ["tenant", "where.tenant", "where"])
def test_an_ignored_filter_may_be_lost_in_a_branch(ignored):
    golden, now = (run_of(agent("a", tool("sql", query))) for query in (UNION, f"{OPEN}{OURS} UNION {LATE}"))
    settings = Settings(Policy({"sql": StepPolicy(ignore_arguments=(ignored,))}))
    assert judge([golden], [now], settings).verdict == "pass"


def test_a_branch_of_a_read_may_drop_a_test_for_null():
    for test, is_lost in (("note IS NOT NULL", False), ("kind <> 'test'", True)):
        before, after = f"{OPEN} AND {test} UNION {LATE} AND {test}", f"{OPEN} AND {test} UNION {LATE}"
        assert len(messages([[tool("sql", before)]], [tool("sql", after)])) == is_lost


@pytest.mark.parametrize("goldens", [1, 3])
def test_a_file_that_holds_no_branches_or_switches_passes_an_unchanged_agent(goldens):
    def run(ticket):
        write = tool("write_file", {"content": f"ticket: {ticket}\ndebug: false"})
        query = tool("sql", f"{OPEN}{OURS} UNION {LATE}")
        return run_of(agent("a", tool("next_ticket", {}, result=f"ticket {ticket}"), query, write))

    text = baseline_text([run(4821 + number) for number in range(goldens)])
    text, count = re.subn(r'every_branch = \{.*?\}, |"every_branch[^"]*" = 1, | \w{6}b00100', "", text)
    assert count > 1 and "every_branch" not in text
    assert gate(text.replace(" has>", ">"), *(run(7712) for _ in range(6))).verdict == "pass"


@pytest.mark.parametrize("goldens", [1, 3])
@pytest.mark.parametrize(
    ("ids", "says"),
    [
        (["A-1", "C-3", "C-3"], "another id"),
        (["A-1", ["B-2"], "C-3", "C-3"], "id as a list, where the goldens have text"),
        (["A-1", "B-2", "C-3"], None),
        (["A-1", "A-1", "B-2", "C-3"], None),
    ],
)
def test_a_repeat_does_not_make_up_for_a_call_that_is_lost(goldens, ids, says):
    before, now = (
        [tool("lookup", {"id": id_}) for id_ in own] for own in (["A-1", "B-2", "C-3", "C-3"], ids)
    )
    assert messages([before] * goldens, now) == ([f"lookup gets {says}"] if says else [])


@pytest.mark.parametrize("goldens", [1, 3])
def test_the_calls_of_a_failed_attempt_need_not_be_made_again(goldens):
    first, second = tool("lookup", {"id": "A-1"}), tool("lookup", {"id": "B-2", "page": 2})
    failed, retried = agent("sub", first, error="timeout"), agent("sub", second)
    assert messages([[failed, retried]] * goldens, [retried]) == []
    longer, done = agent("sub", first, second, error="timeout"), agent("sub", tool("get_time", {}))
    assert messages([[longer, done]] * goldens, [failed, done]) == []


def test_a_wrong_call_may_be_repeated_before_the_right_one():
    wrong, goldens = tool("lookup", {"n": "all"}), [[tool("lookup", {"n": n})] for n in (1, 2, 3)]
    assert messages(goldens, [wrong, wrong, tool("lookup", {"n": 4})]) == []


def test_a_secret_that_moves_into_a_list_is_named_and_not_shown():
    auth = {"api_key": "hunter2"}
    golden, now = (run_of(agent("a", tool("lookup", {"auth": value}))) for value in (auth, [auth]))
    [finding] = judge([golden], [now]).findings
    assert finding.message == "lookup gets auth.api_key in other lists than the goldens do"
    assert "hunter2" not in repr(finding)
