import tempfile
import unicodedata

import pytest

from shunter.engine import detector as module
from shunter.engine.detector import detector, text_in
from tests.support.factories import a_fleet, a_profile, a_row, a_workflow, compiled, llm
from tests.support.scripted import Models, execute

SHIPPED = {
    "ar": "تم شحن طلبك اليوم وسيصل خلال ثلاثة أيام.",
    "de": "Ihre Bestellung wurde heute versandt und kommt in drei Tagen an.",
    "en": "Your order was shipped today and will arrive in three days.",
    "es": "Su pedido se ha enviado hoy y llegará dentro de tres días.",
    "hi": "आपका ऑर्डर आज भेज दिया गया है और तीन दिन में पहुँचेगा।",
    "ja": "ご注文は本日発送され、三日後に届きます。",
    "ko": "주문하신 상품은 오늘 발송되어 사흘 뒤에 도착합니다.",
    "ru": "Ваш заказ отправлен сегодня и будет доставлен через три дня.",
    "th": "คำสั่งซื้อของคุณจัดส่งแล้ววันนี้และจะถึงภายในสามวัน",
    "zh": "您的订单今天已经发货，三天后送达。",
}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_sentence_is_in_its_own_language_and_never_in_another(form):
    for tag, text in SHIPPED.items():
        text = unicodedata.normalize(form, text)
        assert detector().identify(text) == tag
        assert [other for other in SHIPPED if detector().is_in(text, other) is not False] == [tag]
        assert detector().is_in(text, f"{tag.upper()}_XX") is True


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Yes",
        "返金額",
        "12,50 € A-1042 https://example.com/a/long/path/of/english/words",
        "```python\nfor item in the_list: print(item)\n```",
        f"{SHIPPED['en']} {SHIPPED['ja']}",
        f"{SHIPPED['ja']}\n{SHIPPED['de']}",
    ],
)
def test_short_or_mixed_text_is_unknown(text):
    assert (detector().identify(text), detector().is_in(text, "ja")) == (None, None)


def test_identifiers_and_borrowed_words_do_not_change_the_language():
    assert detector().is_in("注文ORDER-1042のstatusを確認しました。{user_name}さんに連絡します。", "ja")


def test_a_language_that_the_detector_lacks_is_never_called_wrong():
    assert detector().is_in(SHIPPED["en"], "haw") is None


def test_only_the_start_of_a_long_value_is_read_and_never_its_keys():
    assert text_in({"key": ["a", {"inner": "b"}, 3]}) == "a\nb"
    assert len(text_in(["word " * 1_000_000] * 5)) < 3000


def test_it_loads_with_nowhere_to_write(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert module._load.__wrapped__().identify(SHIPPED["de"]) == "de"


async def verified(small, large, language="ja"):
    step = llm("reply", using={"verifiers": ["language"], "backend": "small"})
    models = Models(small=[SHIPPED.get(small, small)], large=[SHIPPED[large]])
    record = await execute(a_workflow(step), models=models, language=language)
    return record.outputs["reply"], record.steps["reply"].verdict, models


@pytest.mark.parametrize(
    ("small", "large", "options", "answer", "verdict", "calls"),
    [
        ("ja", "ja", {}, "ja", "accepted", 1),
        ("en", "ja", {}, "ja", "escalated", 2),
        ("zh", "ja", {"language": "JA-jp"}, "ja", "escalated", 2),
        ("en", "de", {}, "de", "unverified", 2),
        ("OK", "ja", {}, "OK", "accepted", 1),
        ("en", "ja", {"language": None}, "en", None, 1),
    ],
)
async def test_the_verifier_escalates_an_answer_in_the_wrong_language(
    small, large, options, answer, verdict, calls
):
    output, found, models = await verified(small, large, **options)
    assert (output, found, models.calls) == (SHIPPED.get(answer, answer), verdict, ["small", "large"][:calls])
    assert calls == 1 or 'tag is "ja' in models.requests[1]["messages"][-1]["content"]


async def test_the_steps_own_language_comes_before_the_requests():
    step = llm("reply", using={"verifiers": ["language"], "backend": "small", "language": "de"})
    models = Models(small=[SHIPPED["ja"]], large=[SHIPPED["de"]])
    assert (await execute(a_workflow(step), models=models, language="ja")).outputs["reply"] == SHIPPED["de"]


@pytest.mark.parametrize(("listed", "option"), [(["none", "language"], "small+language"), ([], "large")])
def test_the_planner_takes_the_verifier_only_where_it_is_listed_and_pays(listed, option):
    rows = [
        a_row("write", 0.5, language="ja"),
        a_row("write", 0.92, language="ja", verifier="language", escalationRate=0.4),
    ]
    step = llm("reply", using={"verifiers": listed}, impact=1)
    workflow = a_workflow(step, objective={"optimize": "Cost", "minQuality": 0.9})
    bundle = compiled(workflow, *a_fleet(), a_profile("small", *rows, name="ja")).release.bundle
    plans = {goal.language: bundle.plans[goal.plans[0]].steps["reply"] for goal in bundle.goals}
    assert plans == {None: "large", "ja": option}
