"""What a run costs: reported, by the user's prices, or by the table, with each dollar counted once."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from dprov_analyzer import figures
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.price_table import Price
from dprov_analyzer.runs.prices import LIST_PRICES, Charge, Prices, usage_by_model
from tests.spans import START_NS, agent, llm, span, spans_of, tool

OWN = Prices((("model", Price(1000, 10_000, 100, 2000)),))
CALL = 0.2


def priced(root, prices=OWN):
    (run,) = build_runs(spans_of(root), prices)
    return run


def reporting(dollars, **options):
    return llm(attributes={"operation.cost": dollars}, **options)


def test_a_reported_cost_outranks_the_users_price_which_outranks_the_table():
    own = Prices((("gpt-4o", Price(1, 1)),))
    assert priced(llm(model="gpt-4o"), LIST_PRICES).cost == 0.00035
    assert priced(llm(model="gpt-4o"), own).cost == 0.00011
    assert priced(reporting(0.5, model="gpt-4o"), own).cost == 0.5


@pytest.mark.parametrize(
    "attributes",
    [
        {"llm.cost.total": 0.5},
        {"llm.cost.prompt": 0.125, "llm.cost.completion": 0.375},
        {"gen_ai.usage.cost": "0.5"},
        {"gen_ai.cost.total_cost": 0.5},
        {"cost_usd": 0.5},
        {"langfuse.observation.cost_details": '{"input": 0.25, "output": 0.25}'},
        {"langfuse.observation.cost_details": '{"input": 0.25, "total": 0.5}'},
        {"mlflow.llm.cost": '{"input_cost": 0.25, "output_cost": 0.25, "total_cost": 0.5}'},
    ],
)
def test_each_way_to_report_a_cost(attributes):
    assert priced(llm(attributes=attributes)).cost == 0.5


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf"), "free", True, [1]])
def test_a_report_that_is_no_amount_is_passed_over(value):
    assert priced(reporting(value)).cost == CALL


def test_a_reported_zero_is_free_unless_its_producer_means_unknown():
    assert priced(reporting(0)).cost == 0
    assert priced(reporting(0, model="new", scope="openlit.instrumentation.openai")).cost is None


def total(dollars, *children):
    return agent("a", *children, attributes={"operation.cost": dollars})


def with_tokens(*children, **more):
    usage = {"gen_ai.usage.input_tokens": 200, "gen_ai.usage.output_tokens": 20}
    return agent("a", *children, attributes=usage | more)


@pytest.mark.parametrize(
    ("root", "cost"),
    [
        (total(3, reporting(1), reporting(2)), 3),
        (span("request", total(3, reporting(1), reporting(2)), attributes={"cost_usd": 3}), 3),
        (total(3, llm(), llm(model="unpriced")), 3),
        (total(1, reporting(1), reporting(2)), 3),
        (span("root", total(3, llm()), llm()), 3 + CALL),
        (agent("a", llm(), tool("search", attributes={"operation.cost": 1})), 1 + CALL),
        (reporting(1, children=[reporting(1, scope="client")]), 1),
        (llm(children=[reporting(1, scope="client")]), 1),
        (llm(children=[llm(scope="client")]), CALL),
        (with_tokens(llm(), llm()), 2 * CALL),
        (with_tokens(llm(), llm(tokens=None)), 2 * CALL),
        (with_tokens(with_tokens(tool("t"), llm(), llm())), 2 * CALL),
        (with_tokens(tool("t"), **{"gen_ai.request.model": "model"}), 2 * CALL),
        (agent("a", llm(tokens=None, error="busy"), llm()), CALL),
    ],
)
def test_each_dollar_counts_once(root, cost):
    assert priced(root).cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("root", "at_least", "why"),
    [
        (agent("a", llm(), llm(model="new")), CALL, 'no price is known for new; set [prices."new"]'),
        (agent("a", llm(), llm(tokens=None)), CALL, "token usage was not captured in full"),
        (with_tokens(llm(model="new", tokens=None), llm()), CALL, "token usage was not captured in full"),
        (agent("a", tool("t")), 0, "no model call was recorded"),
        (llm(model="gpt-oss-20b", attributes={"gen_ai.provider.name": "ollama"}), 0, "no price is known"),
    ],
)
def test_unknown_is_never_zero(root, at_least, why):
    run = priced(root)
    assert (run.cost, run.summary().cost, run.cost_at_least) == (None, None, at_least)
    assert run.why_cost_is_unknown.startswith(why)


GENAI = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model", "gen_ai.usage.output_tokens": 0}
LANGFUSE = {"langfuse.observation.type": "generation", "langfuse.observation.model.name": "model"}


def usage_details(**usage):
    return LANGFUSE | {"langfuse.observation.usage_details": json.dumps(usage)}


def genai_usage(tokens, read, written):
    keys = ("input_tokens", "cache_read.input_tokens", "cache_creation.input_tokens")
    return GENAI | {f"gen_ai.usage.{key}": n for key, n in zip(keys, (tokens, read, written), strict=True)}


@pytest.mark.parametrize(
    "attributes",
    [
        genai_usage(1000, 800, 100),
        genai_usage(100, 800, 100),
        GENAI
        | {"gen_ai.usage.input_tokens": 1000, "langsmith.span.kind": "llm"}
        | {"gen_ai.usage.input_token_details": "{'cache_read': 800, 'cache_creation': 100}"},
        GENAI
        | {"gen_ai.usage.input_tokens": 1000}
        | {"gen_ai.usage.details.cache_read_tokens": 800, "gen_ai.usage.details.cache_write_tokens": 100},
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "model",
            "llm.token_count.prompt": 1000,
            "llm.token_count.completion": 0,
            "llm.token_count.prompt_details.cache_read": 800,
            "llm.token_count.prompt_details.cache_write": 100,
        },
        usage_details(input=100, output=0, input_cache_read=800, input_cache_creation=100),
        usage_details(
            input_tokens=100, output_tokens=0, cache_read_input_tokens=800, cache_creation_input_tokens=100
        ),
    ],
)
def test_cached_tokens_have_their_own_prices(attributes):
    call = span("call", attributes=attributes)
    assert priced(call).cost == pytest.approx(0.1 + 0.08 + 0.2)
    assert priced(call, Prices((("model", Price(1000, 0)),))).cost == 1


def test_openais_own_usage_object_holds_its_cached_tokens():
    usage = usage_details(
        prompt_tokens=1000, completion_tokens=0, prompt_tokens_details={"cached_tokens": 900}
    )
    assert priced(span("call", attributes=usage)).cost == pytest.approx(0.1 + 0.09)


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("Ours", 1),
        ("acme/ours", 1),
        ("ours-2026-01-31", 1),
        ("ours-20260131", 1),
        ("ours-2025-01-01", 2),
        ("ours-mini", 3),
        ("ours-mini-v2", 4),
        ("theirs", None),
    ],
)
def test_the_most_exact_name_gives_the_price(model, rate):
    names = ("ours", "ours-2025-01-01", "ours-*", "ours-mini-*")
    prices = Prices(tuple((name, Price(number, 0)) for number, name in enumerate(names, 1)))
    assert priced(llm(model=model, tokens=(10**6, 0)), prices).cost == rate


@pytest.mark.parametrize(
    ("model", "provider"), [("openai/gpt-4o", ""), ("gpt-4o", "openai.chat"), ("gpt-4o", "strands-agents")]
)
def test_the_table_is_asked_past_prefixes_and_frameworks(model, provider):
    assert priced(llm(model=model, attributes={"gen_ai.system": provider})).cost == 0.00035


@pytest.mark.parametrize("tokens", [5000, 300_000])
def test_our_sums_agree_with_the_librarys_own(tokens):
    usage = {"input_tokens": tokens, "output_tokens": 70, "cache_read_tokens": 900, "cache_write_tokens": 40}
    moment, compared = datetime.fromtimestamp(START_NS // 10**9, UTC), 0
    for provider in get_snapshot().providers:
        for model in provider.models if provider.id in ("openai", "anthropic", "google", "deepseek") else ():
            cost = LIST_PRICES.cost_of_call(Charge("", START_NS, (model.id,), provider.id, **usage))
            if cost is not None and model.is_match(model.id):
                theirs = genai_prices.calc_price(
                    genai_prices.Usage(**usage),
                    model.id,
                    provider_id=provider.id,
                    genai_request_timestamp=moment,
                )
                assert cost == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared > 100


def test_each_call_has_its_cost_and_a_conversation_their_sum():
    turn = agent("a", llm("search"), reporting(1), attributes={"gen_ai.conversation.id": "c"})
    resource = {"dprov.execution.id": "e", "dprov.case.id": "c"}
    runs = build_runs([*spans_of(turn, resource=resource), *spans_of(turn, resource=resource)], OWN)
    assert [runs[0].cost_of_step(step) for step in runs[0].steps] == [None, CALL, None, 1]
    assert [each.cost for each in conversations(runs)] == [2.4]


def test_usage_by_model_keeps_reported_costs_apart():
    rows = usage_by_model(priced(agent("a", llm(), llm(), reporting(1))).charges)
    assert [(row.models, row.uncached_tokens, row.cost) for row in rows] == [
        (("model",), 200, None),
        ((), 100, 1),
    ]


def test_dollars_keep_three_figures_below_one():
    amounts = {
        0: "$0.00",
        0.0000822: "$0.0000822",
        0.05: "$0.05",
        0.6553: "$0.655",
        0.9999: "$1.00",
        1234.5: "$1,234.50",
    }
    assert {amount: figures.dollars(amount) for amount in amounts} == amounts


def listed_cost(model, context=None, **usage):
    moment = datetime.fromtimestamp(NOW_NS / 1e9, UTC)
    price = genai_prices.calc_price(
        genai_prices.Usage(**usage), model, genai_request_timestamp=moment, price_context=context
    )
    return pytest.approx(float(price.total_price))


def called(model, attributes):
    (run,) = build_runs(
        spans_of(llm(model=model, tokens=(10_000, 100), attributes=attributes), start_ns=NOW_NS)
    )
    return run


NOW_NS = 1_798_000_000 * 10**9
ASKED = {"llm.invocation_parameters": '{"service_tier": "priority"}'}


@pytest.mark.parametrize(
    ("attributes", "tier"),
    [
        ({"openai.response.service_tier": "flex", "openai.request.service_tier": "auto"}, "flex"),
        (ASKED, "priority"),
        (ASKED | {"output.value": '{"llm_output": {"service_tier": "default"}}'}, ""),
        ({"ai.response.providerMetadata": '{"openai": {"serviceTier": "priority"}}'}, "priority"),
        ({"output.value": '{"tool_calls": [{"args": {"service_tier": "priority"}}]}'}, ""),
    ],
)
def test_a_call_is_priced_in_the_tier_that_served_it(attributes, tier):
    run = called("gpt-5", attributes)
    assert run.cost == listed_cost("gpt-5", {"service_tier": tier}, input_tokens=10_000, output_tokens=100)
    assert (run.cost == called("gpt-5", {}).cost) == (not tier)
    assert usage_by_model(run.charges)[0].tiers == ((tier,) if tier else ())


@pytest.mark.parametrize(
    "attributes",
    [
        {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 6000},
        {"output.value": '{"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 6000}}}'},
    ],
)
def test_a_cache_write_for_an_hour_costs_more(attributes):
    model, written = "claude-sonnet-4-5", {"gen_ai.usage.cache_write.input_tokens": 8000}
    usage = {"input_tokens": 10_000, "output_tokens": 100, "cache_write_tokens": 8000}
    assert called(model, written | attributes).cost == listed_cost(model, **usage, cache_write_1h_tokens=6000)
    assert called(model, written | attributes).cost > called(model, written).cost
