"""Each cell type as display text, as HTML and as CSV fields."""

import csv
from io import StringIO

import pytest

from topoviz.reporting.document import Section, render_document
from topoviz.reporting.tables.cells import (
    Composite,
    Number,
    Proportion,
    PValue,
    build_number,
    drop_empty_columns,
)
from topoviz.reporting.tables.csv import flatten_cell, render_csv
from topoviz.reporting.tables.text import format_cell
from topoviz.stats import Rate

LOW, HIGH = Rate(2, 10).interval
CELLS = [
    (None, "–", {}),
    (build_number(float("nan")), "–", {}),
    (True, "yes", {"x": True}),
    (1234, "1234", {"x": 1234}),
    (0.25, "0.25", {"x": 0.25}),
    ("{text}", "{text}", {"x": "{text}"}),
    (Number(1234, format_spec=","), "1,234", {"x": 1234}),
    (Number(0.876, (0.8, 0.9)), "0.88 (0.80–0.90)", {"x": 0.876, "x: low": 0.8, "x: high": 0.9}),
    (Proportion(0.12345), "12.3%", {"x": 0.12345}),
    (Proportion(0.5, (0.4, 0.6)), "50.0% (40.0–60.0)", {"x": 0.5, "x: low": 0.4, "x: high": 0.6}),
    (Proportion(0.0, (0.0, 0.2), 0), "0% (0–20)", {"x": 0, "x: low": 0, "x: high": 0.2}),
    (Rate(2, 10), "20% (6%–51%, n=10)", {"x": 0.2, "x: low": LOW, "x: high": HIGH, "x: n": 10}),
    (Rate(0, 0), "no data", {}),
    (PValue(0.0312), "p = 0.031", {"x": 0.0312}),
    (PValue(2e-9), "p < 0.001", {"x": 2e-9}),
    (
        Composite("{value}, {p}", {"value": "better", "p": PValue(0.01)}),
        "better, p = 0.010",
        {"x": "better", "x: p": 0.01},
    ),
]


def parse_csv(content):
    return list(csv.reader(StringIO(content.decode("utf-8-sig"))))


@pytest.mark.parametrize(("cell", "expected_text", "expected_fields"), CELLS)
def test_cell_is_rounded_in_text_and_exact_in_csv(cell, expected_text, expected_fields):
    assert format_cell(cell) == expected_text
    assert flatten_cell("x", cell) == expected_fields


def test_csv_keeps_interval_columns_adjacent_when_the_first_cell_is_missing():
    table = [
        {"accuracy": None, "AUROC": None, "n": 0},
        {"accuracy": Proportion(0.8125, (0.75, 0.875)), "AUROC": None, "n": 16},
    ]
    assert parse_csv(render_csv(table, {"seed": 7})) == [
        ["accuracy", "accuracy: low", "accuracy: high", "AUROC", "n", "seed"],
        ["", "", "", "", "0", "7"],
        ["0.8125", "0.75", "0.875", "", "16", "7"],
    ]


def test_csv_escapes_formulas_and_prefers_table_columns_to_provenance():
    content = render_csv([{"study": "=other", "gap": -0.5}], {"study": "current", "seed": 7})
    assert parse_csv(content) == [["study", "gap", "seed"], ["'=other", "-0.5", "7"]]


def test_html_table_formats_and_escapes_cells():
    table = [{"<b>": "<i>", "p": PValue(0.0), "rate": Proportion(0.5), "gain": None}]
    html = render_document("Title", [Section("", [table])])
    assert "<th>&lt;b&gt;</th>" in html
    for text in "&lt;i&gt;", "p &lt; 0.001", "50.0%", "–":
        assert f">{text}</td>" in html


def test_drop_empty_columns_keeps_zero_and_false():
    rows = [{"count": 0, "sparse": None, "gain": None}, {"count": 0, "sparse": False, "gain": None}]
    assert [list(row) for row in drop_empty_columns(rows)] == [["count", "sparse"]] * 2
