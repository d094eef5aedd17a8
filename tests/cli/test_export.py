"""The options and errors of `topoviz export`."""

import json
import sys

import pytest

from topoviz.cli.main import main
from topoviz.reporting.paper import export


@pytest.fixture
def run_export(monkeypatch, capsys, tiny_study, tmp_path):
    def run_export(*arguments):
        command = ["topoviz", "export", "--study", "tiny", "--out", tmp_path / "out", *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as exception_info:
            main()
        return exception_info.value.code or 0, *capsys.readouterr()

    return run_export


def test_typed_question_replaces_an_earlier_export(run_export, monkeypatch, tmp_path):
    monkeypatch.setattr(export, "list_study_sections", lambda *_: {})  # only for speed
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "main.tex").write_text("earlier")
    options = "--width", "neurips", "--format", "svg", "--no-animations", "--overwrite", "--json"
    exit_code, stdout, stderr = run_export("Is 5% <b>big?", *options)
    if "needs Chrome" in stderr:
        pytest.skip(stderr)
    assert exit_code == 0, stderr
    assert "question-1-overview.pdf" in json.loads(stdout)["files"]
    svg = (tmp_path / "out" / "question-1-overview.svg").read_text("utf-8")
    assert 'width="396pt"' in svg
    assert "“Is 5% &lt;b&gt;big?”" in svg
    assert "question-1-overview" in (tmp_path / "out" / "main.tex").read_text()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--width", "wide"], "85mm"),
        (["--font-size", "0"], "font size"),
        (["--format", "png"], "pdf or svg"),
        (["--space", "unit"], "metric, paper"),
        (["--neuron", "999"], "neuron 999"),
        ([" "], "question"),
    ],
)
def test_invalid_argument_prints_one_line_and_writes_nothing(
    run_export, arguments, expected, tmp_path
):
    exit_code, stdout, stderr = run_export(*arguments)
    assert (exit_code, stdout, stderr.count("\n")) == (1, "", 1)
    assert expected in stderr
    assert not (tmp_path / "out").exists()
