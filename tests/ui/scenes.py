"""Made-up traces that between them show everything the pages can draw."""

import json

from msgspec.structs import replace

from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.otlp.span import Event, Link
from dprov_otel.vocabulary import RUN_ANSWER, RUN_INPUT
from tests.spans import agent, llm, span, spans_of, together, tool

HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=alert(2)>\"'</style>{{ 7*7 }}{% raw %} [a](b) @all "
    "::error::x \x1b[31m\x00\u202e a/../b?c=d&e#f %41"
)
# How a page shows it: as it is, with what cannot be seen spelled out.
HOSTILE_SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\x00", r"\x00").replace("\u202e", r"\u202e")


def written(path, spans):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encode_json(spans))
    return path


def asked(*calls):
    """A model call, and the tools that it asks for in one turn."""
    requests = [(call.attributes["gen_ai.tool.name"],) for call in calls]
    return llm(*requests, model="support-model"), together(*calls)


def refund(*, verify=True, amount=42.5, mail_first=False, mail_error=None, lookups=1):
    order = {"order_id": "A-1042"}
    checks = [
        *asked(tool("get_policy", {"topic": "damaged goods"}, result={"window_days": 30})),
        *(asked(tool("verify_identity", {"customer_id": 7731}, result={"verified": True})) if verify else ()),
    ]
    pay = asked(
        tool("issue_refund", {**order, "amount": amount, "currency": "EUR"}, result={"status": "paid"})
    )
    text = f"We have refunded {amount:.2f} EUR to your card."
    mail = asked(tool("send_email", {"body": text}, error=mail_error))
    return agent(
        "support_agent",
        *asked(
            tool("get_customer", {"customer_id": 7731}, result={"plan": "standard", "orders": 4}),
            tool("get_order", order, span("SELECT orders"), result={"total": 42.5, "state": "delivered"}),
        ),
        *(
            each
            for _ in range(lookups)
            for each in asked(tool("search_tickets", {"query": "A-1042 damaged"}))
        ),
        agent("risk_agent", *checks),
        *((*mail, *pay) if mail_first else (*pay, *mail)),
        llm(model="support-model"),
    )


def refund_pair():
    """A golden trace, and one that skips a check, pays too much and mails before it pays."""
    regressed = refund(verify=False, amount=425.0, mail_first=True)
    return (
        spans_of(refund(), context="refund-damaged-order", label="main"),
        spans_of(regressed, context="refund-damaged-order", label="new-prompt"),
    )


def two_builds():
    """Twenty runs of one context under each of two labels."""
    builds = {
        "main": [refund()] * 15 + [refund(lookups=2)] * 4 + [refund(lookups=0)],
        "new-prompt": [refund()] * 5 + [refund(verify=False)] * 11 + [refund(lookups=6, verify=False)] * 4,
    }
    return [
        spans_of(root, context="refunds", label=label) for label, roots in builds.items() for root in roots
    ]


def suite():
    """Golden and candidate traces of several contexts."""
    candidates = {
        "refund-damaged-order": refund(verify=False),
        "refund-late-delivery": refund(mail_error="SMTPServerDisconnected: connection closed"),
        "refund-wrong-size": refund(lookups=30),
        "refund-gift-card": refund(lookups=2),
        "refund-duplicate-charge": refund(),
    }
    return (
        [
            spans_of(refund(), context=name, label="main")
            for name in (*candidates, "refund-abroad")
            for _ in "abc"
        ],
        [spans_of(root, context=name, label="new-prompt") for name, root in candidates.items()],
    )


def long_trace(size, *, without=(), changed=(), **options):
    def call(index):
        name = (
            "checkpoint" if index in without or index % 500 == 499 else ("fetch", "parse", "store")[index % 3]
        )
        return tool(name, {"page": -index if index in changed else index})

    calls = [call(index) for index in range(size - 1) if index not in without]
    return spans_of(agent("crawler", *calls), context="crawl", **options)


def with_edge(spans, source, target, kind):
    """The same trace, with an edge between the tools of these names."""
    by_tool = {each.attributes.get("gen_ai.tool.name"): each for each in spans}
    link = Link(spans[0].trace_id, by_tool[source].span_id, {"dprov.edge.type": kind})
    return [replace(each, links=(*each.links, link)) if each is by_tool[target] else each for each in spans]


def hostile_pair():
    """Two runs with markup, template syntax and control characters wherever a user's text can be."""

    def trace(number, *calls):
        root = agent(
            HOSTILE, llm(HOSTILE), *calls, attributes={"dprov.run.id": f"{HOSTILE}{number}", HOSTILE: HOSTILE}
        )
        return spans_of(root, context=HOSTILE, label=f"{number}{HOSTILE}")

    return (
        trace(1, tool(HOSTILE, {HOSTILE: HOSTILE}, result=HOSTILE), tool(f"{HOSTILE}2")),
        trace(2, tool(HOSTILE, {HOSTILE: f"{HOSTILE} b"}, span(HOSTILE), error=HOSTILE)),
    )


def checkout(number, *, verify=True, amount=5):
    """A run in which every call has a request id of its own."""
    request = {"request_id": f"r-{number}"}
    calls = [
        tool("lookup", {"order": "A-1", **request}),
        *[tool("verify", {"customer": 7, **request})] * verify,
        tool("pay", {"amount": amount, **request}),
    ]
    return spans_of(agent("shop", *calls), context="checkout")


def restless_trace(salt, size=2000, *, without=()):
    """Every result differs from that of a trace with another salt."""
    calls = [
        tool(("fetch", "parse", "store")[index % 3], {"page": index}, result={"etag": f"{salt}{index}"})
        for index in range(size)
        if index not in without
    ]
    return spans_of(agent("crawler", *calls), context="crawl")


def retry_pair():
    """Golden needed two tries for its search. The candidate needs one, and skips the check."""
    search = tool("search", {"page": 1})
    golden = agent(
        "shop", tool("search", {"page": 1}, error="timed out"), search, tool("verify"), tool("pay")
    )
    return spans_of(golden), spans_of(agent("shop", search, tool("pay")))


def suite_without_verify(contexts=9):
    """Three goldens of each context, and one candidate that skips the check."""

    def traces(*names):
        return [
            each
            for number in range(contexts)
            for each in spans_of(agent("shop", *map(tool, names)), context=f"case-{number}")
        ]

    return [each for _ in "abc" for each in traces("search", "verify", "pay")], traces("search", "pay")


MONDAY_NS = 1_759_708_800 * 10**9
SECOND_NS, HOUR_NS, DAY_NS = (seconds * 10**9 for seconds in (1, 3600, 86_400))


def served(start_ns, *calls, version="", service="shop", environment="", model="gpt-4o", **options):
    """A run in production. It may have `tokens`, an `error`, a `session`, a `question` and an `answer`."""
    resource = {
        "service.name": service,
        "service.version": version,
        "deployment.environment.name": environment,
    }
    attributes = {"session.id": options.get("session"), **options.get("attributes", {})}
    for name, role, key in (("question", "user", "input"), ("answer", "assistant", "output")):
        if name in options:
            message = {"role": role, "parts": [{"type": "text", "content": options[name]}]}
            attributes[f"gen_ai.{key}.messages"] = json.dumps([message])
    root = agent(
        "support",
        *(calls or [tool("search")]),
        llm(model=model, tokens=options.get("tokens", (1000, 100))),
        attributes={key: value for key, value in attributes.items() if value},
        error=options.get("error"),
    )
    return spans_of(root, start_ns=start_ns, resource={key: each for key, each in resource.items() if each})


def looping():
    return [tool("search", {"order": "A-1"})] * 8


def desk_run(
    case, label, *more, model="gpt-4.1", amount=42.5, note="", question="Please refund order A-1042."
):
    """A refund by one model, with its question, its answer and a score."""
    answer = f"I have refunded {amount:.2f} EUR for order A-1042. {note}".strip()
    said = {RUN_INPUT: json.dumps(question), RUN_ANSWER: json.dumps(answer)}
    root = agent(
        "support",
        llm(model=model, tokens=(1000, 100)),
        tool("get_order", {"order_id": "A-1042"}, result={"total": 42.5}),
        tool("issue_refund", {"order_id": "A-1042", "amount": amount}, result={"status": "paid"}),
        *more,
        llm(model=model, tokens=(1000, 100)),
        attributes=said,
    )
    *steps, last = spans_of(root, context=case, label=label)
    score = {"gen_ai.evaluation.name": "polite", "gen_ai.evaluation.score.value": 0.9}
    return [*steps, replace(last, events=(Event("gen_ai.evaluation.result", last.end_ns, score),))]


def three_models(names=("gpt-4.1", "gpt-4.1-mini", "gpt-4.1-nano")):
    """Six cases under three models. Both small ones look up tickets, and the smallest overpays once."""
    traces = []
    for label, model in zip(("main", "small", "tiny"), names, strict=True):
        for case in ("damaged", "late", "gift", "lost", "twice", "wrong-size"):
            more = [tool("list_tickets")] if case == "late" and label != "main" else []
            for number in range(5):
                amount = 425.0 if (label, case) == ("tiny", "damaged") and number else 42.5
                traces.append(desk_run(f"refund-{case}", label, *more, model=model, amount=amount))
    return traces
