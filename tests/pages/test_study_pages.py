"""Neurons, Detection, Atlas and Steering."""

from dataclasses import replace

import pytest

from topoviz.llm import MAX_QUESTION_TOKENS
from topoviz.reporting.board import load_pins
from topoviz.steering.judge.corrections import load_corrections
from topoviz.study import Study, repository, sweep_study
from topoviz.study.evaluation.comparisons import add_baselines, add_transfer
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

# The keys of the charts and the titles of the tables that each view must show.
EXPECTED_CONTENT = {
    ("neurons", "Activations"): (["activations"], ["Each neuron alone"]),
    ("neurons", "Ranking"): (["weights", "gaps", "noise", "sparse-probe"], []),
    ("neurons", "Only length?"): (["correlation", "spans"], ["Each span's neurons"]),
    ("neurons", "By layer"): (["probes"], []),
    ("neurons", "Across studies"): ([], ["Neurons shared between studies"]),
    ("detection", "Scores"): (["accuracy"], ["Scores"]),
    ("detection", "Paired tests"): ([], ["Paired tests, binary task"]),
    ("detection", "Errors"): (["confusion-whole-binary"], ["True “"]),
    ("detection", "Controls"): (["equal-length"], ["Controls"]),
    ("detection", "Ablations"): (["descriptors", "single-layers"], ["Ablations"]),
    ("detection", "Other datasets"): (["transfer"], ["whole's combined detector"]),
    ("steering", "Neighbours"): (["neighbours"], ["Retrieved examples"]),
    ("steering", "Results"): (["rates"], ["Test responses: global"]),
    ("steering", "Sweep"): (["sweep"], []),
    ("atlas", ""): (["atlas-whole-metric"], ["Nearest neighbours of this question"]),
}
MARKUP_QUESTION = "=1+1 <script>x</script> ![a](b.png) or which?"


@pytest.fixture(scope="module", autouse=True)
def save_studies(tiny_study, question_file):
    """`whole` has every optional part. `bare` has none, nor its questions' text."""
    whole = sweep_study(
        tiny_study, layers=[2], ks=[3], validation=3, test=4, directions_from=[tiny_study]
    )
    add_transfer(add_baselines(whole, 3), question_file).save("whole")
    contents = tiny_study.contents
    binary = {"binary": contents.results["binary"]}
    bare = replace(contents, steering=None, example_answers=[], results=binary, attribution=None)
    tiny_study.with_contents(bare).save("bare", text=False)
    yield
    repository.delete_study("whole")
    repository.delete_study("bare")


@pytest.mark.parametrize(("page", "tab"), EXPECTED_CONTENT)
def test_view_shows_expected_charts_and_tables(open_page, page, tab):
    app = open_page(page, study="whole", **{page: tab})
    expected_keys, expected_titles = EXPECTED_CONTENT[page, tab]
    assert [component.key for component in app.get("bidi_component")] == expected_keys
    for title in expected_titles:
        assert f'class="tv-title">{title}' in app.text
    for chart in app.charts.values():
        layout = chart["figure"]["layout"]
        assert layout["xaxis"]["title"]["text"] and layout["yaxis"]["title"]["text"]
        assert chart["caption"] and chart["rows"]


@pytest.mark.parametrize(("tab", "response_count"), [("Answers", 3), ("Ladder of α", 6)])
def test_response_views_show_labelled_responses(open_page, tab, response_count):
    app = open_page("steering", study="whole", steering=tab)
    keys = [button.key for button in app.button if (button.key or "").endswith("-grounded")]
    assert keys == [f"correct-{index}-grounded" for index in range(response_count)]
    assert app.text.count('class="tv-text" ') == response_count


@pytest.mark.parametrize(
    ("page", "tab", "expected_text"),
    [
        ("neurons", "Only length?", "“Add baselines” under Studies"),
        ("neurons", "Steering effect", "It needs a sweep"),
        ("detection", "Scores", "“Add baselines” under Studies"),
        ("detection", "Controls", "'marked' column"),
        ("steering", "Answers", "without steering"),
        ("steering", "Neighbours", "without steering"),
        ("steering", "Sweep", "“Tune steering” under Studies"),
        ("atlas", "", "It was left out"),
    ],
)
def test_missing_results_show_instructions(open_page, page, tab, expected_text):
    assert expected_text in open_page(page, study="bare", **{page: tab}).text


@pytest.mark.parametrize("page", ["neurons", "atlas"])
@pytest.mark.parametrize(
    "question", ["", "a " * (MAX_QUESTION_TOKENS + 1)], ids=["empty", "too long"]
)
def test_study_chart_renders_with_invalid_question(open_page, page, question):
    [chart] = open_page(page, q=question).charts.values()
    assert "this question" not in str(chart["figure"])


def test_current_question_is_marked(open_page):
    [chart] = open_page("neurons", q=MARKUP_QUESTION).charts.values()
    assert MARKUP_QUESTION in chart["caption"] and chart["rows"][-1]["curve"] == MARKUP_QUESTION


def test_atlas_search_filters_questions(open_page, tiny_study):
    app = open_page("atlas", search="where")
    expected = [
        question.text for question in tiny_study.questions if "where" in question.text.lower()
    ]
    assert app.dataframe[0].value["question"].tolist() == expected
    assert "There are none" in open_page("atlas", search="(no such [words").text


def test_displayed_answers_match_study_steer(open_page, tiny_study):
    app = open_page("steering", q=MARKUP_QUESTION, tokens="6")
    app.number_input("tiny.local.alpha").set_value(7.5).run()
    next(button for button in app.button if "Pin" in button.label).click().run()
    expected = tiny_study.steer(MARKUP_QUESTION, ["none", "global"], 6)
    expected += tiny_study.steer(MARKUP_QUESTION, ["local"], 6, alpha=7.5)
    assert load_pins()[-1].answers == expected
    assert all(answer.response in app.text for answer in expected)


def test_equal_norms_apply_to_selected_methods(open_page, tiny_study):
    app = open_page("steering", tokens="2", more="random", **{"tiny.local.alpha": "9"})
    app.toggle("equal").set_value(True).run()
    norm = f"norm {tiny_study.plan(EXAMPLE_QUESTIONS[0], ['global'])[0].norm:.3g} "
    assert app.text.count(norm) == 3
    app.toggle("local").set_value(False).run()
    assert app.text.count(norm) == 2


def test_example_responses_need_no_generation(open_page, tiny_study, monkeypatch):
    monkeypatch.setattr(Study, "stream", lambda *_: pytest.fail("The model was asked."))
    page_text = open_page("steering").text
    assert all(answer.response in page_text for answer in tiny_study.contents.example_answers[:3])


def test_label_correction_is_saved(open_page):
    app = open_page("steering", q="Which one is it?", tokens="3")
    app.button("correct-0-grounded").click().run()
    assert load_corrections()[-1]["question"] == "Which one is it?"
    assert any("names the gap (your label)" in element.value for element in app.markdown)
    assert any("Export corrections" in element.label for element in app.get("download_button"))


def test_span_table_starts_with_the_neurons_of_the_activations_tab(open_page, tiny_study):
    page_text = open_page("neurons", study="whole", neurons="Only length?").text
    first_row = page_text.partition("<table>")[2].split("<tr>")[2]
    assert f"<td>{', '.join(map(str, tiny_study.contents.neurons.selected))}</td>" in first_row
    assert "question (repeated on a sample)" in page_text and "can choose other" in page_text


@pytest.mark.parametrize(
    ("task", "detector", "has_probability"),
    [("binary", "combined", True), ("binary", "topology", False), ("subtype", "combined", False)],
)
def test_error_table_has_no_probability_of_another_detector(
    open_page, task, detector, has_probability
):
    app = open_page("detection", detection="Errors", task=task, detector=detector)
    assert ("p(ill-posed)" in app.dataframe[0].value) == has_probability
