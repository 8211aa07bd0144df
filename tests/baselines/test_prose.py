from datetime import UTC, datetime

import pytest

from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.prose import facts_of, lasting_facts, sentences_of


@pytest.mark.parametrize(
    ("answer", "facts"),
    [
        ("We refunded $1,200.50 for order A-1001.", {"1200.5", "a1001"}),
        ("Order a1001: 1200.5 is on its way", {"1200.5", "a1001"}),
        ("Wir erstatten 1.200,50 EUR", {"1200.5"}),
        ("USD25.00, or 25USD, for #1001", {"25", "1001"}),
        ("100 units, 0.50 each, 0 left, 1,000,000 in all", {"100", "0.5", "0", "1000000"}),
        ("Booking 4WQ150 takes 5-7 days, or a 30-day wait", {"4wq150", "5", "7", "30"}),
        ("1. Log in\n2. Pay", set()),
        ("Sent on 2026-12-26 at 09:30 AM, due December 28th, 2026, or 1/2/2027", set()),
        ("Ticket 3f2b8c1e-9a4d-4e7b-8c21-5d6e7f8a9b0c", set()),
        ({"ids": [1, 200], "ok": True}, {"JSON", "the key ids", "the key ok", "1", "200"}),
        ('```json\n{"total": 10.0}\n```', {"JSON", "the key total", "10"}),
        ([{"order": {"id": "x"}}], {"JSON", "the key order", "the key order.id"}),
        ("These 5 may take 30 seconds", {"5", "30"}),
        (42, {"42"}),
    ],
)
def test_facts_have_one_spelling(answer, facts):
    assert facts_of(answer).keys() == facts


def test_a_candidate_may_spell_a_number_out_or_group_it_otherwise():
    assert facts_of("Three items for 1.200", generously=True).keys() >= facts_of("3 for 1,200").keys()


@pytest.mark.parametrize(
    "template",
    [
        "You are helping {name}. Today is {date}. Verify first.",
        "The user's name is {name}.\nDate: {date}",
        "Customer: {name} ({mail})",
        "You are speaking with {name}, on {date}",
        "username={login}",
    ],
)
def test_a_date_or_a_name_in_a_prompt_is_no_change(template):
    one = template.format(name="Ada", date="2026-12-26", mail="a@example.com", login="ada")
    other = template.format(name="Li Wei", date="2027-01-02", mail="li.wei@example.org", login="li")
    assert sentences_of(one) == sentences_of(other)


def test_other_words_of_a_prompt_count():
    assert sentences_of("Answer the user in French.") != sentences_of("Answer the user in German.")
    assert sentences_of("Refund up to 50.") != sentences_of("Refund up to 500.")


DAYS = datetime(2026, 12, 26, 10, 49, tzinfo=UTC), datetime(2027, 1, 3, 15, 7, tzinfo=UTC)
DATES = [
    "%c",
    "%d-%b-%Y",
    "%a, %d %b %Y %H:%M:%S %z",
    "%d.%m.%y",
    "%Y年%m月%d日",
    "%I%p",
    "DEC %d",
    "%b %d-28",
]
DATES += ["%d. Dezember %Y", "%d de diciembre de %Y", "december %d"]


@pytest.mark.parametrize("date", DATES)
def test_a_date_is_no_change_in_any_usual_notation(date):
    assert len({tuple(sentences_of(day.strftime(f"It is {date} now"))) for day in DAYS}) == 1


@pytest.mark.parametrize(
    "moment",
    [
        *DATES,
        "%m/%d",
        "the %dth",
        "%Y-%m",
        "%Y",
        "%Y%m%d",
        "RF-%Y%m%d-x",
        "{epoch}",
        "{epoch}123",
        "0.%ds",
        "%d ms",
    ],
)
def test_no_fact_is_learned_from_the_clock(moment):
    seconds = int(DAYS[0].timestamp())
    answer = DAYS[0].strftime(f"Paid 75 for A-1 ({moment.format(epoch=seconds)})")
    assert lasting_facts(answer, seconds * 10**9) == {Hidden.of("75"), Hidden.of("a1")}


def test_a_date_that_is_long_past_may_be_part_of_an_id_and_none_is_a_key():
    assert lasting_facts("ORD-20240115", int(DAYS[0].timestamp()) * 10**9) == {Hidden.of("ord20240115")}
    assert facts_of({"2026-12-26": "x"}).keys() == facts_of({"2027-01-03": "x"}).keys()
