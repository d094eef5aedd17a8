"""From a model's directory to steered answers, and a linked question with its passage."""

import csv
import re
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest

import topoviz
from topoviz.jobs.job import list_jobs
from topoviz.study import repository
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

expect = pytest.importorskip("playwright.sync_api").expect

FIT_TIMEOUT_MILLISECONDS = 600_000


@pytest.fixture
def delete_quick_studies():
    yield
    for job in list_jobs():
        if job.request.name in repository.list_studies():
            repository.delete_study(job.request.name)
        job.remove()


def test_directory_reaches_barcode_then_steered_answers(
    open_page, wait_for_panel, download_file, tiny_model, delete_quick_studies
):
    directory, page = tiny_model(seed=2), open_page(layer=3)
    wait_for_panel("barcode")
    page.get_by_role("combobox", name="Model").fill(directory)
    page.keyboard.press("Enter")
    fit_button = page.get_by_role("button", name="Fit a quick study")
    expect(fit_button).to_be_visible()
    expect(page.get_by_text("min on this CPU")).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    expect(page.locator(".tv-verdict")).to_have_count(0)
    with download_file(wait_for_panel("barcode"), "CSV").open(encoding="utf-8-sig") as csv_file:
        rows = list(csv.DictReader(csv_file))
    expected = (
        topoviz.analyze_question(EXAMPLE_QUESTIONS[0], directory).to_space("unit").lifetimes[2]
    )
    assert np.allclose(sorted(float(row["death"]) for row in rows), expected, rtol=1e-3)
    assert not rows[0].get("study")

    fit_button.click()
    expect(page.get_by_text("The fit continues if you reload")).to_be_visible()
    expect(page.locator(".tv-verdict")).to_be_visible(timeout=FIT_TIMEOUT_MILLISECONDS)
    [name] = parse_qs(urlparse(page.url).query)["study"]
    study = topoviz.load_study(name)
    assert study.settings.model == directory

    page.get_by_role("link", name="Steering").click()
    expect(page.get_by_role("button", name="Relabel")).to_have_count(3)
    responses = [answer.response for answer in study.steer(EXAMPLE_QUESTIONS[0])]
    assert len(set(responses)) > 1
    assert page.locator("[class='tv-text']").all_text_contents() == responses


def test_link_keeps_line_breaks_and_passage(open_page, wait_for_panel):
    question, passage = "Who won?\nA: Spain\nB: Italy", "Two finals.\nOne in May."
    page = open_page(q=question)
    wait_for_panel("barcode")
    page.get_by_text("Add a system prompt").click()
    page.get_by_label("Passage", exact=True).fill(passage)
    page.get_by_role("button", name="Add an earlier turn").click()
    expect(page.get_by_label("Turn 1")).to_be_visible()  # the expander stays open
    expect(page).to_have_url(re.compile("context="))
    page.reload()
    page.get_by_text("With a passage").click()
    expect(page.get_by_label("Passage", exact=True)).to_have_value(passage)
    expect(page.get_by_label("Question", exact=True)).to_have_value(question)
