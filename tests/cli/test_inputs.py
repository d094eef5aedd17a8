"""The options that select columns, conversations and models."""

import json
import os
import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest

import topoviz
from topoviz.data import to_csv

HISTORY = [{"role": "user", "content": "I saw a match."}, {"role": "assistant", "content": "Nice."}]
CHAT = [*HISTORY, {"role": "user", "content": "Who won it?"}]
CONVERSATION = {"system": "Be brief.", "context": "Ann played Bo.", "messages": HISTORY}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "history.json").write_text(json.dumps({"messages": HISTORY}))
    (tmp_path / "chat.json").write_text(json.dumps(CHAT))
    (tmp_path / "passage.txt").write_text("Ann played Bo.\n")
    (tmp_path / "rows.csv").write_text(
        "id,line,passage\n007,Who won it?,Ann played Bo.\n008,Who won it?,\n"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["Who won it?", "--messages", "history.json", "--context", "Ann played Bo."],
        ["--messages", "chat.json", "--context-file", "passage.txt"],
    ],
)
def test_conversation_options_reach_the_model(run_json, tiny_study, arguments):
    arguments = [*arguments, "--system", "Be brief.", "--study", "tiny"]
    analysis = run_json("analyze", *arguments)
    expected = tiny_study.analyze("Who won it?", **CONVERSATION).lifetimes
    np.testing.assert_allclose(analysis["lifetimes"], expected, atol=1e-4)
    assert not np.allclose(expected, tiny_study.analyze("Who won it?").lifetimes, atol=1e-2)
    [answer] = run_json("steer", *arguments, "--method", "none", "--max-new-tokens", 2)
    for row in analysis, answer:
        assert row == row | CONVERSATION | {"question": "Who won it?"}


def test_report_shows_the_context(run_json, tiny_study, tmp_path):
    run_json(
        "report", "Who?", "--context-file", "passage.txt", "--study", "tiny", "--out", "r.html"
    )
    assert "Ann played Bo." in (tmp_path / "r.html").read_text("utf-8")


def test_analyze_without_study_has_no_verdict(run_cli, run_json, tiny_model, monkeypatch):
    monkeypatch.setattr(topoviz, "load_study", pytest.fail)
    arguments = "analyze", "Who won it?", "--no-study", "--model", tiny_model(), "--context", "A b."
    result = run_json(*arguments)
    expected = topoviz.analyze_question("Who won it?", tiny_model(), context="A b.")
    assert (result["tokens"], result["p_ill_posed"]) == (expected.tokens, None)
    np.testing.assert_allclose(result["lifetimes"], expected.lifetimes, atol=1e-4)
    assert "verdict" not in run_cli(*arguments)[1]


def test_file_rows_keep_their_contexts_and_columns(run_cli, run_json, tiny_study):
    options = "--column", "question=line", "--study", "tiny"
    scores = run_json("score", "rows.csv", *options)
    verdicts = tiny_study.score(
        [{"question": "Who won it?", "context": context} for context in ("Ann played Bo.", "")]
    )
    assert [row["p_ill_posed"] for row in scores] == pytest.approx(
        [verdict.p_ill_posed for verdict in verdicts], abs=1e-5
    )
    assert scores[0]["p_ill_posed"] != scores[1]["p_ill_posed"]
    assert "question=line, context=passage" in run_cli("score", "rows.csv", *options)[2]

    options += "--method", "none", "--max-new-tokens", 6, "--system", "Be brief."
    answers = run_json("steer", "--file", "rows.csv", *options)
    [expected] = tiny_study.steer(
        "Who won it?", "none", 6, system="Be brief.", context="Ann played Bo."
    )
    assert (answers[0]["response"], answers[0]["system"]) == (expected.response, "Be brief.")
    for rows in scores, answers:
        assert list(rows[0]) == list(rows[1])
        assert [(row["id"], row["question"], row["passage"]) for row in rows] == [
            ("007", "Who won it?", "Ann played Bo."),
            ("008", "Who won it?", ""),
        ]


def test_steer_prints_reasoning_apart_from_response(run_cli, run_json, tiny_study, monkeypatch):
    [answer] = tiny_study.steer("Who won it?", "none", 2)
    answer = replace(answer, response="Which match?", reasoning="No match is named.")
    monkeypatch.setattr(topoviz.Study, "steer", lambda *_, **__: [answer])
    [row] = run_json("steer", "Who won it?", "--study", "tiny")
    assert (row["response"], row["reasoning"]) == ("Which match?", "No match is named.")
    responses, reasoning = run_cli("steer", "Who won it?", "--study", "tiny")[1].split("\n\n")
    assert responses.endswith("Which match?")
    assert reasoning.split() == ["method", "reasoning", "none", "No", "match", "is", "named."]


def test_fit_and_judge_take_column_options(
    run_json, run_cli, question_rows, tiny_model, tmp_path, monkeypatch
):
    def report_columns(*_, columns, **__):
        raise topoviz.TopovizError(json.dumps(columns))

    rows = [{"a": row["question"], "b": row["ill_posed"], "c": "Four."} for row in question_rows]
    (tmp_path / "lab.csv").write_bytes(to_csv(rows))
    monkeypatch.setattr(topoviz, "fit_study", report_columns)
    options = "--column=question=a", "--column=ill_posed=b", "--model", tiny_model()
    assert run_cli("fit", "lab.csv", *options)[2].endswith('{"question": "a", "ill_posed": "b"}\n')
    judged = run_json("judge", "lab.csv", "--column=question=a", "--column=response=c")
    assert (judged[0]["question"], judged[0]["response"]) == (rows[0]["a"], "Four.")


def test_app_passes_model_options_as_environment_variables(run_cli, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(runpy, "run_module", lambda *_, **__: None)
    assert run_cli("app", "--model", "a/b", "--server.port", 9, "--dtype", "float16")[0] == 0
    assert os.environ == {"TOPOVIZ_MODEL": "a/b", "TOPOVIZ_DTYPE": "float16"}
    assert sys.argv[3:] == ["--server.port", "9"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score rows.csv", "'id', 'line', 'passage'. Choose one with `--column question=NAME`"),
        ("score rows.csv --column line", "takes FIELD=NAME"),
        ("score rows.csv --column text=line", "no field 'text'"),
        ("score rows.csv --column question=x", "no column 'x'. The columns are"),
        ("score rows.csv --column question=id --column question=line", "twice"),
        ("fit rows.csv --column question=line", "--column ill_posed=NAME"),
        ("analyze Who? --no-study --study lab", "either --study or --no-study"),
        ("analyze Who? --context A --context-file passage.txt", "either --context or"),
        ("analyze Who? --context-file absent.txt", "absent.txt"),
        ("analyze Who? --messages chat.json", "ends with a user message"),
        ("analyze Who? --messages rows.csv", "one JSON list of messages"),
        ("report --out r.html --system A", "Give a question"),
        ("steer Who? --column question=line", "needs --file"),
        ("steer --file rows.csv --column question=line --context A", "has its own context"),
    ],
)
def test_invalid_input_option_prints_one_line(run_cli, arguments, message):
    exit_code, stdout, stderr = run_cli(*arguments.split())
    assert (exit_code, stdout, len(stderr.splitlines())) == (1, "", 1)
    assert message in stderr


@pytest.mark.parametrize("command", [["evaluate"], ["compare", "--sample", 0]])
def test_transfer_commands_take_column_options(run_json, tiny_study, command):
    options = "--on", "rows.csv", "--column", "question=line"
    rows = run_json(*command, *options, "--study", tiny_study.save("./copy.topoviz"))
    assert {row["n"] for row in rows} == {2}


def test_local_judge_takes_model_options(run_cli, monkeypatch):
    def report_options(name, device, dtype):
        raise topoviz.TopovizError(f"{name} {device} {dtype}")

    monkeypatch.setattr("topoviz.steering.judge.llm.load_model", report_options)
    columns = "--column=question=line", "--column=response=id"
    options = "--model=a/b", "--device=cpu", "--dtype=float16"
    assert run_cli("judge", "rows.csv", *columns, *options)[2] == "topoviz: a/b cpu float16\n"
