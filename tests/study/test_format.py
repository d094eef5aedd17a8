"""Files written by a released version load without loss, and damaged ones are rejected."""

import json
import shutil
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
import numpy as np
import pytest
import safetensors.numpy

import topoviz
from topoviz import TopovizError
from topoviz.data import Question, get_duplicate_key, load_questions
from topoviz.detection import normalize_question
from topoviz.jobs.job import Job
from topoviz.reporting.board import load_pins
from topoviz.steering.judge import load_judge
from topoviz.steering.judge.builtin import hash_ngrams
from topoviz.steering.judge.corrections import load_corrections
from topoviz.storage.hashing import compute_digest
from topoviz.storage.migrations import FORMAT
from topoviz.study.contents import compute_overlap_key

FIXTURE = Path(__file__).parents[1] / "format1"
STUDY_PATH = FIXTURE / "cache" / "studies" / "complete.topoviz"
FIELDS_ADDED_SINCE_FORMAT_1 = {
    "Analysis.isolated",
    "Analysis.metric_clouds",
    "Analysis.model_name",
    "Analysis.span",
    "Answer.neighbour_counts",
    "Answer.reasoning",
    "Answer.vector_source",
    "Contents.metric_space",
    "Conversation.context",
    "Conversation.messages",
    "Conversation.system",
    "Neurons.activation_scaler",
    "Score.flagged_errors",
    "Score.unflagged_errors",
    "Settings.identity",
    "Verdict.isolated_word",
    "Detectors.encoder",
}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(FIXTURE / "cache", tmp_path / "cache")


def read_members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def flatten_json(value, path=()):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {p: v for key, item in items for p, v in flatten_json(item, (*path, key)).items()}
    return {path: value}


def read_values(path):
    """Return each stored value by its JSON path, without using topoviz's reader."""
    members = read_members(path)
    arrays = safetensors.numpy.load(members["arrays.safetensors"])
    values = flatten_json(json.loads(members["contents.json"]))
    for key, name in values.items():
        if key[-1] == "array":
            values[key] = arrays[name].dtype, arrays[name].shape, arrays[name].tobytes()
    return values


def iterate_fields(value):
    if is_dataclass(value):
        for field in fields(value):
            item = getattr(value, field.name)
            yield f"{type(value).__name__}.{field.name}", item
            yield from iterate_fields(item)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iterate_fields(item)


def test_fixture_sets_every_field():
    items = list(iterate_fields(topoviz.load_study("complete").contents))
    populated = {
        name for name, value in items if repr(value) not in ("None", "()", "[]", "{}", "''")
    }
    assert {name for name, _ in items} - populated == FIELDS_ADDED_SINCE_FORMAT_1


def test_format_1_study_reencodes_to_equal_json_and_arrays(tmp_path):
    path = topoviz.load_study("complete").save(tmp_path / "copy.topoviz")
    expected, actual = read_values(STUDY_PATH), read_values(path)
    assert {key: actual.get(key, "lost") for key in expected} == expected
    assert json.loads(read_members(path)["format.json"]) == {"format": FORMAT}


def test_format_1_study_reproduces_released_results():
    expected = json.loads((FIXTURE / "expected.json").read_bytes())
    study = topoviz.load_study("complete", model=str(FIXTURE / "model"))
    questions = list(dict.fromkeys(answer["question"] for answer in expected["answers"]))
    methods = list(dict.fromkeys(answer["method"] for answer in expected["answers"]))
    actual = {
        "verdicts": [asdict(verdict) for verdict in study.score(questions)],
        "answers": [asdict(answer) for answer in study.steer(questions, methods, 6)],
    }
    # Labels of answers belong to the judge, which a release may retrain.
    expected = {k: v for k, v in flatten_json(expected).items() if k[::2] != ("answers", "label")}
    actual = flatten_json(actual)
    assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_format_1_board_corrections_and_job_load_without_loss(cache_directory):
    job = Job(cache_directory / "jobs" / "lab.topoviz")
    loaded = {
        "board.json": load_pins(),
        "corrections.json": load_corrections(),
        "jobs/lab.topoviz/fit.json": job.request,
        "jobs/lab.topoviz/status.json": job.status,
    }
    for name, value in loaded.items():
        expected = flatten_json(json.loads((FIXTURE / "cache" / name).read_bytes()))
        actual = flatten_json(json.loads(msgspec.json.encode(value)))
        assert {key: actual.get(key, "lost") for key in expected} == expected, name
    assert load_judge().label(["Who won the final?"], ["Which final?"]) == ["generic"]


def test_stored_hashes_are_unchanged():
    array = np.arange(3, dtype="<i4")
    assert compute_digest("a", 1, 2.5, None, (1, 2), array) == "2074488cf626f648b098"
    assert Question("Où est-il ?").id == "9e6ac6994fd3ea20"
    assert compute_overlap_key("Où est-il ?") == "27f3faee68db"
    assert get_duplicate_key(" Who  WON Straße ? ") == "who won strasse"
    typed = ["WHO WON", "Who Won It.", "is NASA here?!"]
    assert list(map(normalize_question, typed)) == ["Who won?", "Who won it?", "Is NASA here?"]
    ngram_hashes = hash_ngrams("Who won the final?", "Which final do you mean, 2019 or 2020?")
    assert compute_digest(ngram_hashes) == "ce8837625b69802cdec9"


@pytest.mark.parametrize(
    ("source", "expected"),
    [("starter", "beb23d287718400bb141"), ("starter:200", "cf2ccc0f3443277160d3")],
)
def test_splits_and_samples_are_unchanged(source, expected):
    assert compute_digest([(q.text, q.split) for q in load_questions([source])]) == expected


def test_every_array_with_a_wrong_shape_is_rejected(tmp_path):
    members = read_members(STUDY_PATH)
    arrays = safetensors.numpy.load(members["arrays.safetensors"])
    paths = flatten_json(json.loads(members["contents.json"]))
    # The lengths of these are free: they select rows or neurons.
    unconstrained = {"train", "validation", "rows", "ranking"}
    for path, name in paths.items():
        if path[-1] == "array":
            array = arrays[name]
            damaged = array[None] if path[-2] in unconstrained else array[..., :-1].copy()
            data = {"arrays.safetensors": safetensors.numpy.save(arrays | {name: damaged})}
            with pytest.raises(TopovizError, match=r"is damaged.*has (shape|length)"):
                topoviz.load_study(write_members(tmp_path / "bad.topoviz", members | data))


def test_an_out_of_range_layer_is_rejected(tmp_path):
    members = read_members(STUDY_PATH)
    members["contents.json"] = members["contents.json"].replace(b'"layer":2', b'"layer":5', 1)
    with pytest.raises(TopovizError, match=r"settings\.layer is not a valid index"):
        topoviz.load_study(write_members(tmp_path / "bad.topoviz", members))


def test_a_decompression_bomb_is_rejected_before_decompression(tmp_path, monkeypatch):
    members = read_members(STUDY_PATH) | {"arrays.safetensors": bytes(300 << 20)}
    path = write_members(tmp_path / "bomb.topoviz", members)
    monkeypatch.delattr(ZipFile, "read")
    with pytest.raises(TopovizError, match="unpacks to 300 MB; the limit"):
        topoviz.load_study(path)


def test_file_named_like_added_dataset_keeps_its_text(tmp_path):
    members = read_members(STUDY_PATH)
    document = json.loads(members["contents.json"])
    for question in document["questions"]:
        question["source"] = "falseqa"
    members["contents.json"] = json.dumps(document)
    study = topoviz.load_study(write_members(tmp_path / "old.topoviz", members))
    saved = topoviz.load_study(study.save(tmp_path / "new.topoviz"))
    expected = [question["text"] for question in document["questions"]]
    assert any(expected)
    assert [question.text for question in saved.contents.questions] == expected
