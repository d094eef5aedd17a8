import csv
import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import topoviz
from topoviz.detection import INVALID_CLASS
from topoviz.detection.metrics import score_labels
from topoviz.study import repository
from topoviz.study.evaluation import comparisons


def test_commands_run_on_fitted_study(run_json, tiny_model, question_file, tmp_path):
    path = tmp_path / "out"
    summary = run_json("fit", question_file, "--model", tiny_model(), "--out", path, "--induce")
    assert summary["questions"] == 128
    study, study_option = topoviz.load_study(path), ["--study", path]

    analysis = run_json("analyze", "Who won it?", "--no-pca", *study_option)
    assert "".join(analysis["tokens"]) == "Who won it?"
    np.testing.assert_allclose(analysis["lifetimes"], study.analyze("Who won it?", False).lifetimes)

    (file := tmp_path / "ask.txt").write_text("zebra or not\nNA\nzebra or not\n=1+1\n")
    rows = run_json(
        "score", file, "--detector", "topology", "--out", tmp_path / "o.csv", *study_option
    )
    assert [row["question"] for row in rows] == ["zebra or not", "NA", "zebra or not", "=1+1"]
    expected = study.analyze("NA").verdict.detectors["topology"]
    assert rows[1]["p_ill_posed"] == pytest.approx(expected, abs=1e-4)
    assert "\n=1+1" not in (tmp_path / "o.csv").read_text("utf-8")

    rows = run_json("evaluate", *study_option)
    assert {"length", "majority class"} <= {test["baseline"] for test in rows[0]["paired_tests"]}
    scores = {(row["task"], row["detector"]) for row in rows}
    detectors = "topology", "neurons", "probe", "combined", "length"
    assert {(task, name) for task in ("binary", "subtype") for name in detectors} <= scores

    answers = run_json(
        "steer", "--file", file, "--method", "none", "--method", "auto", *study_option
    )
    assert [row["method"] for row in answers] == ["none", "auto"] * 4
    (tmp_path / "answers.json").write_text(json.dumps(answers))
    judged = run_json("judge", tmp_path / "answers.json")
    assert [row["label"] for row in judged] == [row["label"] for row in answers]

    assert len(run_json("compare", "--sample", 0, "--on", file, *study_option)) == 6
    assert list(topoviz.load_study(path).contents.transfers) == ["ask.txt"]


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_message"),
    [
        (["analyze", " "], 1, "question is empty"),
        (["analyze"], 1, "Give a question"),
        (["analyze", "Who?", "--study", "absent"], 1, "study '?absent.*one of: .*default"),
        (["score", "absent.csv"], 1, "Cannot read absent.csv"),
        (["score", __file__, "--out", __file__], 1, "exists already.*--overwrite"),
        (["steer"], 1, "either a question or --file"),
        (["steer", "Who?", "--method", "loud"], 1, "Unknown method 'loud'"),
        (["steer", "Who?", "--alpha", "much"], 2, "'--alpha'.*valid number"),
        (["fit", "ambigqa"], 1, "ambigqa is not downloaded. Run `topoviz download ambigqa`"),
        (["fit", "starter", "--out", "default"], 1, "default.*exists"),
        (["judge", "absent.csv"], 1, "Cannot read absent.csv"),
        (["frobnicate"], 2, "No such command 'frobnicate'"),
    ],
)
def test_user_error_prints_its_cause_on_one_line(
    run_cli, arguments, expected_exit_code, expected_message
):
    exit_code, stdout, stderr = run_cli(*arguments)
    assert (exit_code, stdout) == (expected_exit_code, "")
    assert re.fullmatch(f"topoviz: .*{expected_message}.*\n", stderr, re.IGNORECASE)


def test_help_imports_neither_numpy_nor_torch():
    process = run_subprocess("fit", "--help", PYTHONPROFILEIMPORTTIME="1")
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.decode().splitlines()}
    assert process.returncode == 0
    assert modules & {"typer", "numpy", "torch"} == {"typer"}


def test_evaluate_passes_model_options_to_load_study(run_cli, monkeypatch):
    def report_options(name, **options):
        raise topoviz.TopovizError(json.dumps(options))

    monkeypatch.setattr(topoviz, "load_study", report_options)
    expected = {"model": "moved", "device": "cpu", "dtype": "bfloat16"}
    _, _, stderr = run_cli("evaluate", "--on=starter", *(f"--{k}={v}" for k, v in expected.items()))
    assert json.loads(stderr.removeprefix("topoviz: ")) == expected


@pytest.mark.parametrize(
    "command, option, value",
    [
        *[("sweep", "alpha", value) for value in ("nan", "inf", "-inf")],
        *[("sweep", option, "0") for option in ("k", "layer", "validation", "test", "others")],
        ("sweep", "layer", "99"),
        ("compare", "sample", "-1"),
        ("steer Who?", "alpha", "nan"),
        ("steer Who?", "k", "0"),
        ("steer Who?", "max-new-tokens", "0"),
        ("steer Who?", "min-new-tokens", "49"),
        *[("fit starter", "prior", value) for value in ("nan", "inf", "0", "1")],
        ("fit starter", "layer", "0"),
        ("fit starter", "rank", "-1"),
        ("fit starter", "seed", str(2**32)),
    ],
)
def test_invalid_number_is_rejected_before_model_loading(
    run_cli, monkeypatch, command, option, value
):
    def fail_on_model_load(*_):
        pytest.fail("The model was loaded.")

    monkeypatch.setattr("topoviz.llm.loading.download_model", fail_on_model_load)
    exit_code, stdout, stderr = run_cli(*command.split(), f"--{option}={value}")
    assert (exit_code != 0, stdout, len(stderr.splitlines())) == (True, "", 1)
    assert option.replace("-", "_") in stderr


@pytest.mark.parametrize("change", ["changed", "created", "deleted"])
@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_concurrent_study_change_saves_results_as_conflict_copy(
    run_cli, tiny_study, tmp_path, monkeypatch, command, change
):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    path = repository.get_user_study_path("default")
    if change != "created":
        tiny_study.save(path, overwrite=True)
    refitted = repository.encode_study(tiny_study.contents, text=False)
    result = tiny_study.with_contents(replace(tiny_study.contents, transfers={"result": []}))

    def change_study(*_, **__):
        if change == "deleted":
            path.unlink()
        else:
            repository.write_study(refitted, path, overwrite=True)
        return result

    monkeypatch.setattr(topoviz, "sweep_study", change_study)
    monkeypatch.setattr(comparisons, "add_baselines", change_study)
    exit_code, stdout, stderr = run_cli(command)
    [line] = stderr.splitlines()
    assert (exit_code, stdout) == (1, "")
    assert f"was {change} while" in line
    assert not path.exists() if change == "deleted" else path.read_bytes() == refitted
    conflict_path = repository.get_user_study_path("default-conflict-1")
    assert line.endswith(str(conflict_path))
    assert list(topoviz.load_study(conflict_path).contents.transfers) == ["result"]


def test_every_input_column_is_returned(run_json, tiny_study, tmp_path):
    (file := tmp_path / "in.csv").write_text(
        "ID,question,response,ill_posed,label,verdict\n"
        "0007,Who won it?,Which match?,maybe,a,x\n"
        "1e3,What is two plus two?,Four.,1.00,b,y\n"
    )

    def join_cells(rows, *columns):
        return [",".join(row[column] for column in columns) for row in rows]

    expected = file.read_text().splitlines()[1:]
    scored = run_json("score", file, "--study", "tiny", "--out", tmp_path / "out.csv")
    written = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    for rows in scored, written:
        columns = "ID", "question", "response", "ill_posed", "label", "input_verdict"
        assert join_cells(rows, *columns) == expected
        verdicts = tiny_study.score(join_cells(rows, "question"))
        assert join_cells(rows, "verdict") == [verdict.label for verdict in verdicts]

    judged = run_json("judge", file)
    columns = "ID", "question", "response", "ill_posed", "input_label", "verdict"
    assert join_cells(judged, *columns) == expected
    assert judged[1]["label"] == "unacceptable"

    steered = run_json("steer", "--file", file, "--study", "tiny", "--max-new-tokens", 2)
    columns = "ID", "question", "input_response", "ill_posed", "input_label", "verdict"
    assert join_cells(steered, *columns) == [line for line in expected for _ in range(3)]


def test_report_includes_question_text_only_with_option(run_json, tiny_study, tmp_path):
    texts = [q.text for q in tiny_study.questions if q.text[:-1].replace(" ", "").isalpha()]
    for name, options in {"default": [], "included": ["--include-questions"]}.items():
        run_json("report", "--study", "tiny", "--out", tmp_path / name, *options)
        html = (tmp_path / name).read_text("utf-8")
        assert any(text in html for text in texts) == bool(options)


def test_baseline_without_valid_predictions_has_null_metrics(
    run_cli, run_json, tiny_study, tmp_path, monkeypatch
):
    invalid = score_labels(
        "binary", "mute", "prompt", np.full(4, INVALID_CLASS), np.arange(4) % 2, 2
    )
    results = {"binary": replace(tiny_study.contents.results["binary"], scores=[invalid])}
    result = tiny_study.with_contents(replace(tiny_study.contents, results=results))
    monkeypatch.setattr(comparisons, "add_baselines", lambda *_: result)
    path = tiny_study.save(tmp_path / "copy.topoviz")
    for command in "compare", "evaluate":
        [row] = run_json(command, "--study", path)
        assert (row["accuracy"], row["macro_f1"], row["valid"], row["n"]) == (None, None, 0, 4)
        assert "0.000" not in run_cli(command, "--study", path)[1]


@pytest.mark.parametrize(
    "content",
    [
        '[{"question": "Who?", "label": "generic"}]',
        '[{"question": "Who?", "response": 3, "label": "generic"}]',
        '[{"question": "Who?", "response": "Me.", "label": "great"}]',
        '{"question": "Who?"}',
        "[null]",
        "[",
    ],
)
def test_corrupt_corrections_file_is_reported_and_preserved(
    run_cli, tmp_path, monkeypatch, content
):
    from topoviz.steering.judge.corrections import save_correction

    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    (tmp_path / "corrections.json").write_text(content)
    (tmp_path / "in.csv").write_text("question,response\nWho?,Me.\n")
    exit_code, _, stderr = run_cli("judge", tmp_path / "in.csv")
    assert (exit_code, len(stderr.splitlines())) == (1, 1)
    assert "corrections.json is damaged" in stderr
    with pytest.raises(topoviz.TopovizError, match="damaged"):
        save_correction("Who?", "Me.", "generic")
    assert (tmp_path / "corrections.json").read_text() == content


def run_subprocess(*arguments, **environment):
    command = [sys.executable, "-m", "topoviz.cli", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True)


def test_subprocess_prints_only_result_in_stdout_encoding(tiny_study, tmp_path):
    (tmp_path / "in.txt").write_text("谁 won the café?\n", "utf-8")
    arguments = "score", tmp_path / "in.txt", "--study", "tiny"
    process = run_subprocess(*arguments, PYTHONIOENCODING="cp1252", TQDM_DISABLE="1")
    assert (process.returncode, process.stderr) == (0, b"")
    assert "\\u8c01 won the café?" in process.stdout.decode("cp1252")


@pytest.mark.parametrize(
    "arguments, exit_code", [(["--help"], 0), (["steer"], 1), (["unknown"], 2)]
)
def test_subprocess_returns_exit_code(arguments, exit_code):
    assert run_subprocess(*arguments).returncode == exit_code


@pytest.mark.parametrize("command", ["fit", "steer", "sweep"])
def test_help_is_ascii(run_cli, command):
    assert run_cli(command, "--help")[1].isascii()
