"""LaTeX tables, compiled by pdflatex and read back by Poppler."""

import pytest

from topoviz.errors import TopovizError
from topoviz.reporting import render_latex_table
from topoviz.reporting.tables.cells import Proportion, PValue
from topoviz.reporting.tables.latex import REPLACEMENTS, escape_latex
from topoviz.stats import Rate


def test_table_has_booktabs_rules_and_intervals():
    rows = [{"name": "a", "accuracy": Proportion(0.5, (0.25, 0.75)), "rate": Rate(1, 2)}]
    latex = render_latex_table(rows, "50% & more", "tab:a}b")
    assert r"a & 50.0\% (25.0\textendash{}75.0) & 50\% (9\%\textendash{}91\%, n=2) \\" in latex
    assert all(rule in latex for rule in (r"\toprule", r"\midrule", r"\bottomrule"))
    assert r"\caption{50\% \& more}" in latex
    assert r"\label{tab:a-b}" in latex


def test_only_a_wide_table_spans_both_columns():
    assert r"\begin{table}" in render_latex_table([{"a": 1}], "", "a")
    assert r"\begin{table*}" in render_latex_table([{"a": "word " * 40}], "", "a")


def test_empty_table_is_an_error():
    with pytest.raises(TopovizError, match="no rows"):
        render_latex_table([], "", "a")


def test_characters_without_a_glyph_become_code_points():
    assert escape_latex("é中\x00") == r"\'{e}{[}U+4E2D{]}{[}U+0000{]}"


def test_any_text_compiles_and_stays_text(run_tool, tmp_path):
    every_character = "".join(map(chr, range(0x500))) + "".join(REPLACEMENTS) + "😀\ud800"
    texts = [r"\input{x} 5% <s> a&b", "[1] --flag", "*α ε ±", "two\n\nlines", every_character]
    rows = [{"text": text, "p": PValue(0)} for text in texts]
    latex = render_latex_table(rows, "\n\n".join(texts[:4]), "tab:text")
    assert latex.isascii()
    (tmp_path / "main.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        rf"\begin{{document}}{latex}\end{{document}}"
    )
    assert "Overfull \\hbox" not in run_tool("pdflatex", "-halt-on-error", "main", cwd=tmp_path)
    text = run_tool("pdftotext", "main.pdf", "-", cwd=tmp_path)
    for expected in texts[:3]:
        assert "".join(text.split()).count(expected.replace(" ", "")) == 2
