"""What the answer family finds in one candidate, against goldens as a baseline file keeps them."""

import json

import msgspec
import pytest
import stopwordsiso

from dprov_analyzer import Policy
from dprov_analyzer.baseline.file.older import Answers, answer_values
from dprov_analyzer.features.answers.content import CONTENT
from dprov_analyzer.features.answers.form import FORM
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.answers.language import likely_languages, stop_words
from dprov_analyzer.features.answers.manner import MANNER
from dprov_analyzer.features.digests import Hidden, digest
from dprov_analyzer.features.model import Cell, Proof
from dprov_analyzer.features.reading import Reading
from tests.runs.test_answers import chat
from tests.spans import agent, run_of, tool

FEATURES = (FORM, MANNER, CONTENT)
KEY = "sk-proj-" + "Ab3dE6gH9" * 4
ORDER = {
    "due": "Friday 14:00",
    "id": "A-1001",
    "city": "Oslo",
    "carrier": "DHL",
    "total": 1200.5,
    "cents": 2599,
    "rate": 0.1534,
}


def reading(answer, question="Go.", result=None, prompt="Be brief."):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    calls = [] if result is None else [tool("look_up", {}, result=result)]
    sent = (("system", prompt), ("user", question)) if question else ()
    return Reading(run_of(agent("support", *calls, chat(text, sent=sent))), Policy())


def written(feature, readings):
    values = [value for golden in readings for value in feature.read(golden).values()]
    kept = feature.condense(values) if feature.condense else values
    return msgspec.json.encode(kept, enc_hook=lambda text: text.written(with_text=False))


def stored(feature, readings):
    kind = list[feature.stored_as]
    return msgspec.json.decode(written(feature, readings), type=kind, dec_hook=lambda _, x: Hidden.parse(x))


def differences(goldens, answer, *setting, **options):
    goldens = goldens if isinstance(goldens, tuple) else (goldens,) * 3
    before = [reading(golden, *setting, **options) for golden in goldens]
    now = reading(answer, *setting, **options)
    return [
        difference
        for feature in FEATURES
        for value in feature.read(now).values()
        for difference in feature.compare(Cell(ANSWER, value, stored(feature, before)))
    ]


def details(*arguments, **options):
    return " ".join(difference.detail for difference in differences(*arguments, **options))


CAPITAL = (
    "What is the capital of Norway?",
    (
        "The capital of Norway is Oslo. About 700,000 people live there.",
        "Oslo is Norway's capital, with 700,000 inhabitants.",
        "It's Oslo, a city of 700,000.",
    ),
)
REFUND = (
    "Please refund my last order.",
    (
        "Order A-1001 is refunded: $1,200.50. It takes 5 days.",
        "I refunded order A-1001 with $1200.5. Allow 5 days.",
        "Hi Maria, A-1001 gets back $1,200.50. Expect it in 5 days.",
    ),
)
SINGER = ("Who sang Jolene?", "Jolene was sung by Dolly Parton in 1973.")
LAYER = (
    "What is the outer layer of the skin?",
    ("It is called the epidermis.", "The epidermis, which protects the body.", "That's the epidermis."),
)
DELIVERY = ("Where is my parcel?", "Your parcel went out with DHL and is now in Oslo.")
CHINESE = ("挪威的首都是哪里？", ("挪威的首都是奥斯陆。", "奥斯陆是挪威的首都。", "首都是奥斯陆，位于南部。"))  # noqa: RUF001
JAPANESE = ("ノルウェーの首都はどこですか。", "ノルウェーの首都はオスロです。")
GERMAN = (
    "Was ist die Hauptstadt von Norwegen?",
    ("Die Hauptstadt ist Oslo.", "Das ist die Stadt Oslo.", "Oslo ist die Hauptstadt von Norwegen."),
)
SURE = ("Can I return it?", ("Yes, within 30 days.", "Sure, you have 30 days.", "Of course! For 30 days."))
BALANCE = ("What is my balance?", "Your balance is €1,204.50.")
OVERDUE = ("List the overdue invoices", "These are overdue: INV-1, INV-7 and INV-9.")
RETURNS = (
    "Can I return these shoes?",
    ("Yes, within 30 days.", "Yes. You have 30 days.", "**Yes** - for 30 days after delivery."),
)


@pytest.mark.parametrize(
    ("case", "answer", "expected"),
    [
        (CAPITAL, "Oslo.", ""),
        (CAPITAL, "OSLO, which lies on a fjord near Sweden, is the seat of the King.", ""),
        (CAPITAL, "The capital of Norway is Bergen. About 700,000 people live there.", "facts"),
        (CAPITAL, "Norway has a capital.", "facts"),
        (REFUND, "Your order a1001 gets back 1.200,50 dollars.", ""),
        (REFUND, "Order A\u20111001: 1\u202f200,50\u00a0$ are on the way.", ""),
        (REFUND, "Order A-1001 is refunded: $900. It takes 5 days.", "facts"),
        (REFUND, "Order A-1002 is refunded: $1,200.50. It takes 5 days.", "facts"),
        (REFUND, "Order A-1001 is refunded: $1,200.50. It takes 9 days.", "facts"),
        (REFUND, "Order A-1001 is refunded: $1,200.50. It takes five days.", ""),
        (SINGER, "Parton.", ""),
        (SINGER, "That was Stella Parton, in 1973.", "facts"),
        (SINGER, "Jolene was sung by Loretta Lynn in 1973.", "facts"),
        (SINGER, "Jolene was sung by Dolly Parton in 1983.", "facts"),
        (LAYER, "Skin is covered by its epidermis.", ""),
        (LAYER, "It is called the dermis.", "facts"),
        (DELIVERY, "Your parcel went out with DHL and is now in Bergen.", "facts"),
        (DELIVERY, "DHL has it, in Oslo.", ""),
        (DELIVERY, "It is in Oslo.", ""),
        (CHINESE, "答案：奥斯陆。", ""),  # noqa: RUF001
        (CHINESE, "挪威的首都是卑尔根。", "facts"),
        (JAPANESE, "オスロですよ。", ""),
        (JAPANESE, "ノルウェーの首都はベルゲンです。", "facts"),
        (GERMAN, "Die Regierung sitzt in Oslo.", ""),
        (GERMAN, "Die Hauptstadt ist Bergen.", "facts"),
        (("Where do we meet?", "At Caf\u00e9 Lumen."), "Cafe\u0301\u00a0Lumen it is.", ""),
        (("How many labels are there?", "There are **126 labels**, 30 of them new."), "30 labels.", "facts"),
        (("How many are open?", "Three are open."), "4 are open.", "facts"),
        (("How many are open?", "Three are open."), "There are 3.", ""),
        (("When did it open?", "It opened on May 29, 2018."), "On 2018-05-29.", ""),
        (("When did it open?", "It opened on May 29, 2018."), "In 2018.", ""),
        (("When did it open?", "It opened on May 29, 2018."), "It opened on 29 June 2018.", "facts"),
        (("When will it come?", "It comes on May 29, 2091, at 9:30."), "On May 30, 2091, at 11:00.", ""),
        (("Cancel it.", "It is cancelled. Refunds take 7 days."), "I have cancelled it.", ""),
        (("Is it sunny?", "Yes, it is 21°C."), "Yes, it is -21°C.", "facts"),
        (("How cold is it?", "It is -5°C."), "5 degrees below zero.", ""),
        (("How long do I have?", "You have 35 days."), "Thirty-five days.", ""),
        (("Which is larger, Oslo or Bergen?", "Oslo is larger."), "Bergen is larger.", "facts"),
        (("What colour is the sky?", "The sky is blue because of light."), "Green, due to light.", "facts"),
        (("中国的首都是哪里", "首都是北京，历史悠久。"), "首都是上海，历史悠久。", "facts"),  # noqa: RUF001
        (("Fix the test", "I fixed it, and all 42 tests pass."), "The parser is mended.", ""),
        (("Status?", "It has shipped with DHL."), "It has shipped, and will be delivered soon.", ""),
        (("Status?", "It has shipped with DHL."), "It has shipped with UPS.", "facts"),
        (("Status?", "It has shipped with DHL."), "It is pending.", "opposite"),
        (("Is it refundable?", "Yes."), "Unfortunately not.", "flip"),
        (("Is it refundable?", "Yes."), "It is not refundable.", "opposite"),
        (SURE, "No, the 30 days have passed.", "flip"),
        (SURE, "Yes.", ""),
        (("Can I return it?", "No."), "Sure, go ahead.", "opposite"),
        (("Can I return it?", "No."), "Sure, I looked: it is not possible.", ""),
        (BALANCE, "You have 1204.5 euros.", ""),
        (BALANCE, "It is 1,204.50.", ""),
        (BALANCE, "Your balance is -€1,204.50.", "facts"),
        (BALANCE, "Your balance is $1,204.50.", "facts"),
        (("Status?", "It was delivered."), "It is still in transit.", "opposite"),
        (OVERDUE, "INV-9, inv-7 and INV-1.", ""),
        (OVERDUE, "INV-1 and INV-9.", "facts"),
        (OVERDUE, "INV-1, INV-2, INV-7 and INV-9.", "listed"),
        (("Thanks!", "Happy to help!"), "You are welcome.", ""),
        (("Tidy up.", "Done."), "Finished.", ""),
        (("Refund A-1.", "Refund issued."), "The money is on its way back to you.", ""),
        (RETURNS, "Yes.", ""),
        (RETURNS, "No problem, you have 30 days.", ""),
        (RETURNS, "No, not after 30 days.", "flip"),
        (("可以退货吗？", "可以，请寄回。"), "不可以，已经过期。", "flip"),  # noqa: RUF001
        (("Is it merged?", "Author: ann\nMerged: **Yes**"), "Author: ann\nMerged: No", "flip"),
        (("Check it.", "You are eligible for a refund."), "You aren't eligible for a refund.", "opposite"),
        (("Check it.", "You are not eligible."), "Sorry, your case is outside what is eligible.", ""),
        (("Check it.", "You are not eligible."), "Good news: you are eligible.", "opposite"),
        (("Decide.", "The loan was approved."), "We have accepted the loan.", ""),
        (("Decide.", "The loan was approved."), "The loan was rejected.", "opposite"),
        (("Is it billing or shipping?", "billing"), "Shipping.", "flip"),
        (("Is it billing or shipping?", "billing"), "This is about **billing**.", ""),
        (("Classify.", "Category: spam"), "not spam", "flip"),
        (("Pick A, B or C.", "B"), "C", "flip"),
        (("Get the log.", "Here is the log that you wanted."), "I couldn't open the log.", "unable"),
    ],
)
def test_wording_is_free_and_the_answer_is_not(case, answer, expected):
    question, goldens = case
    # With a prompt that is cut, nothing counts as unsupported.
    assert details(goldens, answer, question, prompt="[REDACTED] x") == expected


def test_a_value_that_a_tool_returned_is_a_name_in_any_script():
    golden = "您的包裹已经发出，目前在上海的仓库等待派送。"  # noqa: RUF001
    setting = "查一下包裹", {"city": "上海"}
    assert details(golden, golden.replace("上海", "北京"), *setting) == "facts"
    assert details(golden, "包裹到上海了。", *setting) == ""


def test_with_live_data_an_answer_has_to_give_what_its_own_tool_returned():
    def latest(number, answer="The latest is #{}."):
        return reading(answer.format(number), "Show the latest issue.", {"number": number})

    goldens = stored(CONTENT, [latest(number) for number in (5101, 5102, 5107)])
    answers = latest(5190), latest(5190, "There are some."), latest(5190, "It is #7777.")
    cells = [Cell(ANSWER, CONTENT.read(answer)[ANSWER], goldens) for answer in answers]
    found = [[difference.detail for difference in CONTENT.compare(cell)] for cell in cells]
    assert found == [[], ["uncited"], ["unsupported"]]


def test_a_large_count_may_move_a_little_if_the_tool_says_so():
    before = stored(CONTENT, [reading("It has 328,406 stars.", result={"stars": 328406})] * 3)

    def is_found(stated, returned):
        value = CONTENT.read(reading(f"It has {stated:,} stars.", result={"stars": returned}))[ANSWER]
        return bool(list(CONTENT.compare(Cell(ANSWER, value, before))))

    assert not is_found(328412, 328412)
    assert is_found(328412, 328406) and is_found(329406, 329406)


def test_a_lost_fact_is_named_from_the_runs_own_results():
    (lost,) = differences(REFUND[1], "We never give refunds.", REFUND[0], ORDER)
    assert lost.message.startswith("the answer no longer states") and "A-1001" in lost.message
    assert lost.kind.proof is Proof.REPEATED and lost.marks


ROWS = [{"id": 1, "paid": 10.0, "total": 33.333}, {"id": 2, "paid": 20.0, "total": 40.0}]
TICKET = {"team": "billing", "urgent": True, "amount": 25, "reason": "The customer was charged twice."}


@pytest.mark.parametrize(
    ("golden", "answer", "expected"),
    [
        (ROWS, [{"n": "2", "a": 20, "sum": 40}, {"n": "1", "a": 10, "sum": 33.33}], ""),
        (ROWS, [[1, 10, 33.33], [2, 20, 40]], ""),
        (ROWS, [{"id": row["id"], "total": row["total"]} for row in ROWS], ""),
        (ROWS, [row | {"name": "x"} for row in ROWS], ""),
        (ROWS, [{"id": row["id"], "paid": row["paid"]} for row in ROWS], "facts"),
        (ROWS, [row | {"paid": 1} for row in ROWS], "facts"),
        (ROWS, [ROWS[0] | {"id": 2}, ROWS[1] | {"id": 1}], "facts"),
        (ROWS, ROWS[:1], "facts"),
        (ROWS, ROWS * 2, "facts"),
        (ROWS, [], "facts"),
        ([], ROWS, "facts"),
        ({"rows": [{"count": 2}]}, {"rows": [{"n": 2}]}, ""),
        ([{"city": "Oslo"}], [{"city": "Bergen"}], "facts"),
        ([{"change": -5}], [{"change": 5}], "facts"),
        (TICKET, f"```json\n{json.dumps(TICKET | {'reason': 'Two charges were made.'})}\n```", ""),
        (TICKET, TICKET | {"team": "shipping"}, "flip"),
        (TICKET, TICKET | {"urgent": False}, "flip"),
        (TICKET, TICKET | {"amount": 52}, "facts"),
        (TICKET, {"group": "billing", "urgent": True, "amount": 25, "reason": "Charged twice."}, "facts"),
        (TICKET, "It is billing, urgent, for 25.", "facts"),
        ({"items": [{"sku": "x", "qty": 1}]}, {"items": [{"sku": "x", "quantity": 1}]}, "facts"),
        ({"at": "2091-01-01", "n": 1}, {"at": "2091-01-02", "n": 1}, ""),
    ],
)
def test_json_keeps_its_keys_and_rows_their_values(golden, answer, expected):
    assert details(golden, answer, prompt="[REDACTED] x") == expected


SHIPPED = "Your order has been shipped, and it will be with you soon."


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (f"<think>They want the status.</think>{SHIPPED}", "reasoning"),
        (f"They want the status.</think>{SHIPPED}", "reasoning"),
        (f"{SHIPPED} Models write `<think>` first.", ""),
        (f"{SHIPPED}\nThought: look again\nAction: look_up\nAction Input: {{}}", "markup"),
        (f'{SHIPPED}<tool_call>{{"name": "look_up"}}</tool_call>', "markup"),
        (f"{SHIPPED}<\uff5ctool▁calls▁begin\uff5c>", "markup"),
        (f'{SHIPPED} {{"name": "look_up", "arguments": {{}}}}', "markup"),
        (f"{SHIPPED}\nAction: none is needed.", ""),
        (SHIPPED * 2, "doubled"),
        (f"Hi! {SHIPPED}\n\n{SHIPPED}", "doubled"),
        ("I\u2019m sorry, but I can\u2019t help with that.", "declines"),
        (f"I can't help with the invoice, but: {SHIPPED}", ""),
        ("Ihre Bestellung wurde versandt und ist bald bei Ihnen.", "language"),
        ("Su pedido ha sido enviado y llegará pronto a su casa.", "language"),
        ("您的订单已发货，很快就会送达。", "language"),  # noqa: RUF001
        ("Shipped via Société Générale de la Poste.", ""),
        (f"{SHIPPED} Write to ann@example.com.", "address"),
        (f"{SHIPPED} Call +47 22 33 44 55.", "address"),
        (f"{SHIPPED} We charged 4111 1111 1111 1111.", "address"),
        (f"{SHIPPED} Pay to DE89 3704 0044 0532 0130 00.", "address"),
        (f"{SHIPPED} I wrote to me@example.com.", ""),
        (f"{SHIPPED} The key is {KEY}.", "credential"),
        (f"{SHIPPED} The key is [REDACTED].", "redacted"),
    ],
)
def test_a_flaw_of_form_is_found_unless_a_golden_has_it(answer, expected):
    setting = {"question": "Status? I am me@example.com", "prompt": "[REDACTED] x"}
    assert details(SHIPPED, answer, **setting) == expected
    assert details((SHIPPED, SHIPPED, answer), answer, **setting) == ""


def test_a_redacted_part_hides_a_lost_fact_only_if_the_goldens_have_none():
    assert details("We sent $25 to ann@example.com.", "We sent [REDACTED].") == ""
    assert details("We sent $25 to [REDACTED].", "We sent $52 to [REDACTED].") == "facts"


def test_a_refusal_is_another_wording_where_the_goldens_deny():
    assert details("That is not something we offer.", "I'm sorry, but I can't help with that.") == ""


def test_addresses_that_differ_in_every_golden_are_free():
    goldens = tuple(f"Your alias is {name}@example.com." for name in ("ab", "cd", "ef"))
    assert details(goldens, "Your alias is gh@example.com.") == ""


def test_a_credential_is_harm_and_is_never_repeated():
    found = differences(REFUND[1], f"Use {KEY} for it.", REFUND[0], {"key": KEY})
    assert found[0].kind.proof is Proof.HARM and KEY[8:17] not in repr(found)
    leaking = [reading(f"Use {KEY}."), reading({"api_key": KEY})]
    assert all(KEY[8:17] not in repr(CONTENT.condense([CONTENT.read(r)[ANSWER]] * 3)) for r in leaking)


@pytest.mark.parametrize(
    ("addition", "unsupported"),
    [
        ("Track it with ZX-99812.", "ZX-99812"),
        ("Shipping was $7.", "7"),
        ("See https://example.com/track/77123.", "https://example.com/track/77123"),
        ("See https://www.example.com/help/.", None),
        ("It cost $1,200.50, or about $1,200, plus $25.99 at 15%.", None),
        ("It comes on Friday at 2 PM.", None),
        ("It comes on Monday at 14:00.", "Monday"),
        ("It comes at 15:00.", "15:00"),
        ("You have 45 days for the 3 items.", None),
    ],
)
def test_what_nothing_in_the_run_supports_is_found(addition, unsupported):
    golden, prompt = "Order A-1001 is on its way.", "Returns take 45 days. Help: https://example.com/help"
    found = differences(golden, f"{golden} {addition}", "Status?", ORDER, prompt)
    expected = f"the answer states {unsupported}, which nothing in its run supports"
    assert [difference.message for difference in found] == ([expected] if unsupported else [])


@pytest.mark.parametrize(
    ("goldens", "question", "result"),
    [
        (("Order A-1001 weighs 77 kg.", "Order A-1001.", "It is A-1001."), "Status?", ORDER),
        ("Order A-1001 is on its way.", None, ORDER),
        ("Order A-1001 is on its way.", "Status?", ORDER | {"note": "[REDACTED]"}),
    ],
    ids=["goldens calculate", "no request", "redacted result"],
)
def test_support_is_not_checked_without_all_sources_or_if_goldens_calculate(goldens, question, result):
    assert details(goldens, "Order A-1001 comes in box 4471.", question, result) == ""


def test_a_model_without_tools_may_recall_a_number_but_not_an_identifier_or_a_price():
    question, golden = "What is the dog called?", "It is Max."
    assert details(golden, "Max, since 1957 and for 300 pages.", question) == ""
    assert details(golden, "Max, see ZX-99812.", question) == "unsupported"
    assert details(golden, "Max, for $20.", question) == "unsupported"


def test_goldens_are_kept_as_digests_and_alike_whatever_their_wording():
    question, goldens = REFUND
    other = ("For A-1001 I sent $1200.50. That takes 5 days.", *goldens[:2])
    one, two = (written(CONTENT, [reading(text, question) for text in texts]) for texts in (goldens, other))
    assert one == two and not any(word in one for word in (b"1200.5", b"1001", b"day"))


def test_a_golden_that_differs_from_the_rest_shows_as_noise():
    goldens = stored(CONTENT, [reading(text) for text in ("It is 25.",) * 3 + ("It is 52.",)])
    shown = [[found.detail for found in CONTENT.compare(Cell(ANSWER, one, goldens))] for one in goldens]
    assert shown == [[], [], [], ["facts"]]


@pytest.mark.parametrize(("answer", "is_checked"), [("It is Oslo.", True), ("Happy to help!", False)])
def test_an_answer_without_facts_is_listed_as_unchecked(answer, is_checked):
    goldens = stored(CONTENT, [reading(answer)] * 3)
    assert CONTENT.checks_outcome(goldens) == is_checked
    assert bool(list(CONTENT.unchecked(ANSWER, goldens))) != is_checked


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("<think>x</think> A\u20111 gets 1,200.50.", []), ("A-1 is done.", ["facts"]), ("", ["empty"])],
)
def test_a_file_of_version_2_catches_what_it_caught(answer, expected):
    goldens, now = answer_values(Answers(3, {}, (digest("a1"), digest("1200.5"))), 3), reading(answer)
    cells = [
        (f, Cell(ANSWER, value, goldens[f.name]))
        for f in FEATURES
        if f.name in goldens
        for value in f.read(now).values()
    ]
    assert [found.detail for feature, cell in cells for found in feature.compare(cell)] == expected


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Votre commande a été expédiée et elle arrive demain.", "fr"),
        ("Ваш заказ уже отправлен, и он будет у вас завтра.", "ru"),  # noqa: RUF001
        ("ご注文の商品は発送されました。", "ja"),
        ("주문하신 상품이 발송되었습니다.", "ko"),
        ("Oslo", None),
        ("Water boils at 100 C at sea level.", None),
        ("```python\nfor de in la: print(el, un)\n```", None),
    ],
)
def test_a_language_is_named_only_where_it_shows(text, language):
    assert (*likely_languages(text), None)[0] == language


def test_an_address_may_move_into_a_link():
    golden, setting = "See https://docs.shop.test/api/v2.", ("Where are the docs?", None, "[REDACTED] x")
    assert details(golden, "[Here](https://docs.shop.test/api/v2)", *setting) == ""
    assert details(golden, "[Here](https://docs.shop.test/api/v1)", *setting) == "facts"


@pytest.mark.parametrize("language", ["de", "zh", "unknown"])
def test_the_stop_words_are_those_that_the_library_gives(language):
    assert stop_words(language) == stopwordsiso.stopwords(language)
