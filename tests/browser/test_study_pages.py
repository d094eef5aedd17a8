"""Links, history, messages and stored inputs on Detection, Atlas, Neurons and Studies."""

import csv
import re
from urllib.parse import parse_qs, urlparse

import pytest

from topoviz.figures.detection.neurons import list_stored_neurons
from topoviz.jobs.job import JobStatus, list_jobs
from topoviz.study import repository

expect = pytest.importorskip("playwright.sync_api").expect


def wait_for_idle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def get_parameters(page):
    return parse_qs(urlparse(page.url).query)


def select_option(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()


def open_first_question(page):
    wait_for_idle(page)
    page.locator(".dvn-scroller").evaluate("table => table.scrollIntoView({ block: 'center' })")
    page.locator(".dvn-scroller").hover(position={"x": 35, "y": 52})
    page.locator(".dvn-scroller").click(position={"x": 35, "y": 52}, delay=100)
    expect(page.locator(".tv-verdict").first).to_be_visible()
    wait_for_idle(page)


def test_error_opens_with_its_detector_and_back_returns_to_its_list(
    open_page, wait_for_panel, tiny_study
):
    page = open_page("detection")
    page.get_by_role("tab", name="Errors").click()
    wait_for_panel("Confusion matrix")
    select_option(page, "Detector", "topology")
    expect(page.get_by_text("by topology:")).to_be_visible()
    wait_for_idle(page)
    box = wait_for_panel("Confusion matrix").locator(".nsewdrag").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 0.75, box["y"] + box["height"] * 0.75, delay=100)
    title = page.get_by_text("True “ill-posed”, predicted “ill-posed” by topology")
    expect(title).to_be_visible()
    open_first_question(page)
    assert get_parameters(page)["detector"] == ["topology"]
    [verdict] = tiny_study.score(get_parameters(page)["q"], "topology")
    expected = f"topology detector: {verdict.p_ill_posed:.0%}"
    expect(page.locator(".tv-verdict").first).to_contain_text(expected)

    page.go_back()
    expect(title).to_be_visible()
    wait_for_idle(page)
    page.reload()
    expect(title).to_be_visible()
    page.get_by_role("link", name="Layers").click()
    wait_for_panel("H0 descriptors")
    wait_for_idle(page)
    page.go_back()
    expect(title).to_be_visible()


def test_atlas_is_restored_by_back_and_reports_missing_text(open_page, wait_for_panel):
    page = open_page("atlas", q="Which is it?", search="where", colour="length")
    expect(wait_for_panel("by length")).to_contain_text("this question")
    title = page.get_by_text("on the map").inner_text()
    open_first_question(page)
    assert "where" in get_parameters(page)["q"][0].lower()
    page.go_back()
    expect(page.get_by_text(title)).to_be_visible()
    expect(page.get_by_label("Question", exact=True)).to_have_value("Which is it?")
    wait_for_panel("by length")

    open_page("atlas", study="clamber", search="where")
    expect(page.get_by_text("Download clamber under Studies › Datasets")).to_be_visible()
    expect(page.get_by_text("Click a point or draw a lasso")).to_be_visible()
    expect(page.get_by_text("There are none")).to_be_hidden()


def test_chosen_neurons_are_linked_and_exported(
    open_page, wait_for_panel, download_file, tiny_study
):
    neurons = tiny_study.contents.neurons
    neuron = str(list_stored_neurons(neurons)[neurons.k])
    page = open_page("neurons", q="Which is it?")
    expect(wait_for_panel("Activations")).to_contain_text("Which is it?")
    select_option(page, "Neurons", neuron)
    expect(page).to_have_url(re.compile(f"neuron={neuron}"))
    page.reload()
    expect(wait_for_panel("Activations")).to_contain_text("Which is it?")
    csv_path = download_file(wait_for_panel("Activations"), "CSV")
    with csv_path.open(encoding="utf-8-sig", newline="") as csv_file:
        rows = list(csv.DictReader(csv_file))
    assert {row["neuron"] for row in rows} == {neuron}
    assert rows[-1]["curve"] == "Which is it?"
    latex = download_file(page, "LaTeX").read_text("utf-8")
    assert r"\toprule" in latex and f"{neuron} & neighbour" in latex and "tiny" in latex

    page.get_by_role("tab", name="Only length?").click()
    selected = ", ".join(map(str, tiny_study.contents.neurons.selected))
    expect(page.locator(".tv-table")).to_contain_text(selected)
    page.get_by_role("tab", name="Activations").click()
    expect(wait_for_panel("Activations").locator("[class^=g-x][class$=title] text")).to_have_count(
        1
    )


@pytest.fixture
def remove_jobs():
    yield
    for job in list_jobs():
        job.remove()


def test_scores_are_kept_and_a_fit_is_shown_until_its_study_is_deleted(
    open_page, question_file, tiny_study, remove_jobs
):
    page = open_page("studies", studies_tab="Score a file")
    page.locator("input[type=file]").set_input_files(question_file)
    page.get_by_role("button", name="Score", exact=True).click()
    summary = page.get_by_text(re.compile(r"\d+ ill-posed, \d+ clear"))
    expect(summary).to_be_visible()

    page.get_by_role("tab", name="Fit a study").click()
    expect(page.get_by_text("Choose a dataset or upload a file")).to_be_visible()
    wait_for_idle(page)
    page.locator("input[type=file]").set_input_files(question_file)
    expect(page.get_by_text("128 questions:")).to_be_visible()
    wait_for_idle(page)
    model_box = page.get_by_test_id("stMain").get_by_role("combobox", name="Model")
    model_box.fill(tiny_study.settings.model)
    model_box.press("Enter")
    expect(page.get_by_text("min on this CPU")).to_be_visible()
    page.get_by_role("button", name="Start the fit").click()
    expect(page.get_by_text("Fitting mine")).to_be_in_viewport()

    [job] = list_jobs()
    job.cancel()  # the fit itself is tested elsewhere
    tiny_study.save("mine")
    job.write_status(JobStatus("done", ""))
    page.get_by_role("tab", name="Score a file").click()
    expect(summary).to_be_visible()
    page.get_by_role("button", name="Remove").click()
    expect(summary).to_be_hidden()

    page.get_by_role("tab", name="On this machine").click()
    expect(page.get_by_text("mine is ready")).to_be_visible()
    page.locator(".st-key-ask-mine").get_by_role("button").first.click()
    page.locator(".st-key-delete-mine").get_by_role("button").first.click()
    expect(page.get_by_text("mine is ready")).to_be_hidden()
    assert "mine" not in repository.list_studies() and not list_jobs()
