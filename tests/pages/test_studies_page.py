import shutil
import time
from functools import partial

import pytest

import topoviz
from topoviz.dashboard.components import evaluation_form
from topoviz.data import to_csv
from topoviz.errors import TopovizError
from topoviz.jobs import worker
from topoviz.jobs.job import FitRequest, Job, list_jobs, submit_job
from topoviz.study import repository


@pytest.fixture(autouse=True)
def isolate_studies(tiny_study, monkeypatch, tmp_path):
    """Use a cache directory that holds only the study `tiny`."""
    original = repository.get_user_study_path("tiny")
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    (tmp_path / "studies").mkdir()
    shutil.copy(original, repository.get_user_study_path("tiny"))
    yield
    for job in list_jobs():
        job.remove()


@pytest.fixture
def run_jobs_in_process(monkeypatch):
    """Run each job synchronously, to avoid starting Python and importing torch."""

    def start_job(job, request):
        job._write_json("fit.json", request)
        job._write_json("pid.json", 0)
        job.write_status(worker.run_job(job))

    monkeypatch.setattr(Job, "start", start_job)


def find_by_label(widgets, label):
    return next(widget for widget in widgets if widget.label == label)


def upload_file(app, name, content):
    app.file_uploader[0].set_value((name, content, "application/octet-stream")).run()
    assert not app.exception


def test_study_list_shows_scores_and_damaged_files(open_page):
    repository.get_user_study_path("broken").write_bytes(b"not a zip")
    app = open_page("studies")
    for expected in (
        "128 questions from mine.csv",
        "95% interval",
        "token count alone",
        "is damaged",
    ):
        assert expected in app.text
    app.button("delete-broken").click().run()
    assert list(repository.list_studies()) == ["tiny"]


def test_import_overwrites_only_with_confirmation(open_page, tiny_study):
    app = open_page("studies", studies_tab="Import")
    original_bytes, redacted_bytes = (
        repository.get_user_study_path("tiny").read_bytes(),
        repository.encode_study(tiny_study.contents, False),
    )
    upload_file(app, "tiny.topoviz", redacted_bytes)
    assert app.text_input[0].value == "tiny-2"
    app.text_input[0].set_value("../tiny").run()
    assert "cannot name a study" in app.text
    app.text_input[0].set_value("tiny").run()
    find_by_label(app.button, "Import").click().run()
    assert "exists already" in app.text
    assert repository.get_user_study_path("tiny").read_bytes() == original_bytes
    app.checkbox[0].check().run()
    find_by_label(app.button, "Import").click().run()
    assert repository.get_user_study_path("tiny").read_bytes() == redacted_bytes


def test_import_rejects_invalid_archive(open_page):
    app = open_page("studies", studies_tab="Import")
    upload_file(app, "notes.topoviz", b"hello")
    find_by_label(app.button, "Import").click().run()
    assert "is not a study" in app.text
    assert list(repository.list_studies()) == ["tiny"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"question,ill_posed\nWho?,1\nWhy?,maybe\n", "mine.csv, row 3: unknown label"),
        (b"question,ill_posed\nWho?,1\n", "too few examples"),
        (b"question\nWho?\n", "Choose the column of labels"),
        (bytes(range(256)), "not recognised as UTF-8"),
    ],
)
def test_invalid_upload_cannot_start_fit(open_page, content, message):
    app = open_page("studies", studies_tab="Fit a study")
    upload_file(app, "mine.csv", content)
    assert message in app.text
    assert "Start the fit" not in [button.label for button in app.button]


def test_fit_uses_mapped_columns_and_offers_induced_examples(
    open_page, question_rows, tiny_model, run_jobs_in_process
):
    rows = [{"Asked": row["question"], "Tag": row["ill_posed"]} for row in question_rows[:40]]
    app = open_page("studies", studies_tab="Fit a study")
    upload_file(app, "lab.csv", to_csv(rows))
    assert "Choose the column that holds the questions" in app.text
    find_by_label(app.selectbox, "Question").select("asked").run()
    find_by_label(app.selectbox, "Label").select("tag").run()
    assert "40 questions: 20 clear and 20 ill-posed" in app.text
    find_by_label(app.selectbox, "Model").set_value(tiny_model()).run()
    assert "min on this CPU" in app.text
    app.selectbox("fit_dtype").select("bfloat16").run()
    find_by_label(app.button, "Start the fit").click().run()
    assert "lab is ready" in app.text
    assert topoviz.load_study("lab").settings.dtype == "bfloat16"
    # A randomly initialised model never abstains.
    assert topoviz.load_study("lab").steering.examples.shortage_message
    find_by_label(app.button, "Refit with induced examples").click().run()
    assert not topoviz.load_study("lab").steering.examples.shortage_message
    assert not list(list_jobs()[0].directory.rglob("*.csv"))  # the upload is deleted


def test_failed_job_shows_error(open_page, tmp_path, run_jobs_in_process):
    submit_job(FitRequest("lab", ["starter"], str(tmp_path)))
    app = open_page("studies")
    assert "holds no model weights" in app.text
    find_by_label(app.button, "Dismiss").click().run()
    assert not list_jobs()


def test_background_job_can_be_cancelled_and_resumed(open_page, question_file, tiny_model):
    request = FitRequest("lab", [], tiny_model(), "mine.csv", steering=False)
    job = submit_job(request, question_file.read_bytes())
    with pytest.raises(TopovizError, match="is being fitted"):
        submit_job(request, b"")
    process = job._find_process()
    process.suspend()  # so that it cannot finish before the click
    app = open_page("studies")
    assert "Fitting lab" in app.text
    find_by_label(app.button, "Cancel").click().run()
    assert not process.is_running()
    assert "lab" not in repository.list_studies()
    find_by_label(app.button, "Resume").click().run()
    while job.status.state == "running":
        time.sleep(0.2)
    assert "lab is ready" in open_page("studies").text
    assert len(topoviz.load_study("lab").questions) == 128


def test_killed_job_is_reported_as_interrupted(tiny_model):
    job = submit_job(FitRequest("lab", ["starter"], tiny_model()))
    process = job._find_process()
    process.kill()
    process.wait()
    assert job.status.state == "interrupted"


def test_scoring_preserves_row_order_and_input_columns(open_page, tiny_study):
    texts = ["Who won it?", "007", "=1+1 <script>"]
    app = open_page("studies", studies_tab="Score a file")
    lines = [f"{text};{name};?;mine;old" for text, name in zip(texts, "abc", strict=True)]
    upload_file(
        app, "new.csv", "\n".join(["question;ID;ill_posed;Verdict;detector", *lines]).encode()
    )
    find_by_label(app.button, "Score").click().run()
    table = app.dataframe[-1].value
    assert list(table["question"]) == texts
    assert list(table["ID"]) == ["a", "b", "c"]
    assert list(table.loc[0, ["ill_posed", "input_Verdict", "input_detector"]]) == [
        "?",
        "mine",
        "old",
    ]
    expected = [verdict.p_ill_posed for verdict in tiny_study.score(texts)]
    assert list(table["p_ill_posed"]) == pytest.approx(expected)


def test_scoring_keeps_first_row_of_headerless_file(open_page):
    texts = ["Who won it?", "Well, who lost?"]
    app = open_page("studies", studies_tab="Score a file")
    upload_file(app, "new.csv", "\n".join(texts).encode())
    find_by_label(app.button, "Score").click().run()
    assert list(app.dataframe[-1].value["question"]) == texts


def test_unknown_header_requires_explicit_mapping(open_page):
    app = open_page("studies", studies_tab="Score a file")
    upload_file(app, "new.csv", b"Hello\nWho won it?")
    assert "add a header row" in app.text


def test_failed_download_names_missing_file(open_page, monkeypatch):
    def raise_connection_error(_):
        raise ConnectionError

    monkeypatch.setattr("topoviz.data.downloads.PublishedFile._fetch", raise_connection_error)
    app = open_page("studies", studies_tab="Datasets")
    find_by_label(app.button, "Download clamber").click().run()
    assert "Could not download clamber/clamber_benchmark.jsonl" in app.text


def test_evaluation_is_saved_in_the_study(open_page, monkeypatch):
    small_sweep = partial(evaluation_form.sweep_study, layers=[2], ks=[3], validation=2, test=2)
    monkeypatch.setattr(evaluation_form, "sweep_study", partial(small_sweep, methods=["global"]))
    small_baselines = partial(evaluation_form.add_baselines, sample=0)
    monkeypatch.setattr(evaluation_form, "add_baselines", small_baselines)
    app = open_page("studies", studies_tab="Evaluate")
    app.click_button("Tune steering")
    app.click_button("Add baselines")
    upload_file(app, "new.csv", b"question\nWho won it?\nWhere is Rome?\n")
    app.click_button("Test on this file")
    contents = topoviz.load_study("tiny").contents
    assert contents.sweep and contents.spans and list(contents.transfers) == ["new.csv"]
