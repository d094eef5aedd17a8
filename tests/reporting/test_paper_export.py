"""The contents of an export for a paper."""

import csv
import re
from dataclasses import replace

import pytest

import topoviz
from topoviz.errors import TopovizError
from topoviz.figures.persistence import frames
from topoviz.reporting import export_study
from topoviz.reporting.paper.export import list_study_sections
from topoviz.reporting.paper.items import PaperItem


@pytest.fixture(scope="module")
def export(renderer, tiny_study, tmp_path_factory):
    """An export of a study whose model directory is empty, so that loading it would fail."""
    settings = replace(tiny_study.settings, model=str(tmp_path_factory.mktemp("private")))
    study = tiny_study.with_contents(replace(tiny_study.contents, settings=settings))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "FILTRATION_FRAME_COUNT", 2)
        return export_study(study, [], tmp_path_factory.mktemp("out"), width="acl", format="svg")


def test_every_float_has_its_data_and_caption_and_is_included(export):
    assert export.files == sorted(path.name for path in export.directory.iterdir())
    names = re.findall(r"\\input\{(.*)\.tex\}", (export.directory / "main.tex").read_text())
    assert {*names, "main"} == {path.stem for path in export.directory.glob("*.tex")}
    for name in names:
        with (export.directory / f"{name}.csv").open(encoding="utf-8-sig") as file:
            assert next(csv.DictReader(file))["study"] == "tiny"
        assert "study tiny" in (export.directory / f"{name}.txt").read_text("utf-8")
    for name in "question-1-overview", "trajectories", "atlas":
        assert "space metric" in (export.directory / f"{name}.txt").read_text("utf-8")
    assert b"space metric" in (export.directory / "question-1-layers.gif").read_bytes()
    assert {"question-1-layers.gif", "question-1-filtration.gif"} <= set(export.files)
    assert "steering-rates" in {item.name for item in export.skipped}
    assert "Run topoviz sweep" in (export.directory / "skipped.txt").read_text("utf-8")


def test_export_has_no_study_question_and_no_absolute_path(export, tiny_study):
    content = b"".join((export.directory / name).read_bytes() for name in export.files)
    assert tiny_study.contents.examples[0].question.encode() in content
    assert not [q.text for q in tiny_study.questions if q.text.encode() in content]
    assert str(export.directory.parent).encode() not in content


def test_two_column_document_compiles_with_real_text_and_no_bitmap(export, run_tool, tmp_path):
    options = {"cwd": export.directory}
    log = run_tool("pdflatex", "-halt-on-error", f"-output-directory={tmp_path}", "main", **options)
    assert "Overfull" not in log
    assert "[twocolumn]" in (export.directory / "main.tex").read_text()
    assert len(run_tool("pdfimages", "-list", "main.pdf", cwd=tmp_path).splitlines()) == 2
    text = run_tool("pdftotext", "question-1-overview.pdf", "-", **options)
    assert all(part in text for part in ("the king when", "Filtration value ε", "Steered answers"))
    width = re.search(r"Page size: +([\d.]+)", run_tool("pdfinfo", "noise.pdf", **options))[1]
    assert float(width) == pytest.approx(77 / 25.4 * 72, abs=1)


def test_existing_file_is_not_overwritten(tiny_study, tmp_path):
    (tmp_path / "noise.csv").write_text("mine")
    with pytest.raises(TopovizError, match=r"noise\.csv exists"):
        export_study(tiny_study, [], tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"noise.csv": "mine"}


def test_every_figure_and_table_of_both_papers_has_a_counterpart():
    items = {
        item.name: item
        for name in ("clamber", "ambigqa")
        for section in list_study_sections(topoviz.load_study(name), [], "paper").values()
        for item in section
        if isinstance(item, PaperItem)
    }
    covered = {
        (paper, kind, int(number))
        for item in items.values()
        for paper, kind, numbers in re.findall(
            r"(\w+) paper, (Figure|Table)([^;]*)", item.reference
        )
        for number in re.findall(r"\d+", numbers)
    }
    counts = {"topology": {"Figure": 5, "Table": 4}, "neuron": {"Figure": 10, "Table": 8}}
    expected = {
        (p, k, n + 1) for p in counts for k, count in counts[p].items() for n in range(count)
    }
    about_a_question = {("topology", "Figure", 1), ("neuron", "Figure", 1), ("neuron", "Table", 7)}
    assert covered == expected - about_a_question
    outcomes = topoviz.load_study("ambigqa").contents.sweep.outcomes
    for row in items["neuron-gain"].rows:
        assert row["value"] == pytest.approx(outcomes[row["method"]].gain_per_neuron)
