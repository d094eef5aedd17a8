"""Links, history, pins and exports of Explore, Compare and Steering."""

import csv
import re
from urllib.parse import parse_qs, urlparse

import pytest

from topoviz.reporting import board
from topoviz.steering.judge.corrections import get_corrections_path, load_corrections
from topoviz.study import repository

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def empty_board_and_corrections():
    paths = board.get_board_path(), get_corrections_path()
    for path in paths:
        path.unlink(missing_ok=True)
    yield
    for path in paths:
        path.unlink(missing_ok=True)


@pytest.fixture
def donor_study(tiny_study):
    tiny_study.with_contents(tiny_study.contents).save("donor", overwrite=True)
    yield
    repository.delete_study("donor")


def wait_for_idle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def wait_for_parameter(page, name, expected):
    page.wait_for_url(lambda url: parse_qs(urlparse(url).query).get(name) == [expected])
    wait_for_idle(page)


def get_input(page, label):
    return page.get_by_label(label, exact=True)


def submit_text(page, label, text):
    get_input(page, label).fill(text)
    get_input(page, label).press("Enter")


def get_tab(page, name):
    return page.get_by_role("tab", name=name)


def pin_answers(page):
    """Pin the answers, and return the pin once it is stored."""
    pin_count = len(board.load_pins())
    wait_for_idle(page)
    page.get_by_role("button", name="Pin these answers").click()
    for _ in range(900):
        if len(pins := board.load_pins()) > pin_count:
            return pins[-1]
        page.wait_for_timeout(100)
    pytest.fail("No pin was added.")


def test_explore_restores_linked_questions_and_detector(open_page, tiny_study):
    question = "Nina met Anna\nWho won?"
    page = open_page(q=question, detector="topology")
    expect(get_input(page, "Question")).to_have_value(question)
    probability = tiny_study.analyze(question).verdict.detectors["topology"]
    banner = page.locator(".tv-verdict").first
    expect(banner).to_contain_text("The topology detector")
    percentage = int(re.search(r"(\d+)% probability", banner.inner_text())[1])
    assert percentage == pytest.approx(100 * probability, abs=1)

    long_question = " ".join(["information"] * 350) + "?"
    assert len(long_question) > 4000
    open_page(q=long_question, explore="Why this verdict")
    expect(get_input(page, "Question")).to_have_value(long_question)
    submit_text(page, "Question", "é" * 4001)
    wait_for_parameter(page, "omitted", "1")
    page.go_back()
    expect(get_input(page, "Question")).to_have_value(long_question)
    page.go_forward()
    expect(page.get_by_text("This link omits its question")).to_be_visible()


def test_compare_restores_both_questions(open_page, wait_for_panel, download_file):
    first, second = "Who won the cup in France?", "In France, who won the cup?"
    page = open_page("compare", q=first, layer=2)
    submit_text(page, "Second question", second)
    wait_for_panel("Both barcodes, layer 2")
    marked_words = page.locator(".tv-words mark")
    read_colours = "nodes => nodes.map(node => getComputedStyle(node).backgroundColor)"
    assert [colour[-4:] for colour in marked_words.evaluate_all(read_colours)] == [", 0)"] * 12

    get_tab(page, "Two studies").click()
    wait_for_parameter(page, "compare", "Two studies")
    page.reload()
    expect(get_tab(page, "Two studies")).to_have_attribute("aria-selected", "true")
    get_tab(page, "Two questions").click()
    expect(get_input(page, "Second question")).to_have_value(second)

    long_first = "It was a long and rainy summer. " * 7 + first
    submit_text(page, "First question", long_first)
    wait_for_parameter(page, "q", long_first)
    expect(page.locator(".stHtml", has_text="rainy summer")).to_be_visible()
    wait_for_idle(page)
    with download_file(wait_for_panel("Both barcodes"), "CSV").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["question"] == f"{long_first} (first); {second} (second)"

    submit_text(page, "Second question", "Who lost?")
    wait_for_parameter(page, "versus", "Who lost?")
    page.go_back()
    expect(get_input(page, "Second question")).to_have_value(second)
    wait_for_idle(page)
    page.go_back()
    expect(get_input(page, "First question")).to_have_value(first)


def test_compare_defaults_to_clarified_form_and_steered_layer(
    open_page, wait_for_panel, tiny_study
):
    page = open_page("compare", layer=1)
    for example, clarified in ("shops close", "shops in central London"), ("Nina", "that Maria"):
        page.get_by_role("button", name=example).click()
        expect(page.locator(".stHtml", has_text=clarified)).to_be_visible()
    get_tab(page, "Before and after steering").click()
    layer = tiny_study.steering.choices["global"].layer  # it reshapes the cloud under the metric
    panel = wait_for_panel(f"Both barcodes, layer {layer}")
    assert float(re.search(r"between the two is (\S+)\.", panel.inner_text())[1]) > 1e-3
    page.get_by_role("slider").press("Home")
    wait_for_panel("Both barcodes, layer 1")
    page.reload()
    wait_for_panel("Both barcodes, layer 1")


def test_steering_pin_records_source_counts_and_correction(
    empty_board_and_corrections, donor_study, open_page, tiny_study
):
    abstains = tiny_study.steering.examples.abstains
    counts = f"{abstains.sum()} from D+ and {(~abstains).sum()} from D−"
    parameters = {"tiny.k": len(abstains), "lender": "donor", "tokens": 3}
    page = open_page("steering", q="Who won?", context="It rained.", **parameters)
    expect(page.get_by_text(counts)).to_be_visible()
    expect(page.get_by_text("vector from donor")).to_have_count(1)

    page.get_by_role("button", name="Relabel").first.click()
    page.get_by_role("button", name=re.compile(r"^[\w ]+: ")).first.click()
    expect(page.get_by_text("(your label)").first).to_be_visible()
    assert "It rained." in load_corrections()[0]["conversation"]
    page.keyboard.press("Escape")
    pin = pin_answers(page)
    assert "steering vectors from donor" in str(pin.provenance)
    unsteered, borrowed, local = board.build_answer_rows(pin.answers)
    assert "your label" in unsteered["Label"] and "your label" not in local["Label"]
    assert "donor" in borrowed["Method"] and "donor" not in local["Method"]
    assert counts in local["Method"] and "k=" not in local["Method"]

    page.get_by_role("button", name="Relabel").first.click()
    page.get_by_role("button", name="the judge's label").click()
    expect(page.get_by_text("(your label)")).to_have_count(0)
    assert not load_corrections()


def test_steering_restores_controls_and_keeps_finished_columns_after_stop(
    empty_board_and_corrections, open_page
):
    parameters = {"tiny.local.alpha": "2.5", "tiny.k": "3", "global": "false"}
    page = open_page("steering", q="Who won?", tokens=2, **parameters)

    def expect_restored_controls():
        expect(page.get_by_text("α 2.5 · k 3")).to_be_visible()
        expect(page.get_by_role("button", name="Relabel")).to_have_count(2)
        wait_for_idle(page)

    expect_restored_controls()
    get_tab(page, "Neighbours").click()
    expect(page.get_by_text("3 from D+ and 3 from D−")).to_be_visible()
    wait_for_idle(page)
    get_tab(page, "Answers").click()
    expect_restored_controls()
    page.get_by_role("link", name="Explore").click()
    expect(page.locator(".tv-verdict")).to_be_visible()
    wait_for_idle(page)
    page.go_back()
    expect_restored_controls()
    page.reload()
    expect_restored_controls()

    open_page("steering", q="Who won?", tokens=1024, **{"global": "false"})
    expect(page.get_by_role("button", name="Relabel")).to_have_count(2)
    wait_for_idle(page)
    # Click from within the page, since the tiny model finishes in about a second.
    page.evaluate("""() => new MutationObserver((_, observer) => {
      const button = [...document.querySelectorAll(".stButton button")]
        .find((node) => node.textContent.endsWith("Stop"));
      if (button) { observer.disconnect(); button.click(); }
    }).observe(document.body, { childList: true, subtree: true })""")
    submit_text(page, "α, local", "0.7")
    expect(page.get_by_role("button", name="Answer again")).to_be_visible()
    expect(page.get_by_role("button", name="Relabel")).to_have_count(1)
    assert [answer.method for answer in pin_answers(page).answers] == ["none"]
