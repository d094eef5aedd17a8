"""Export a table as booktabs LaTeX, in ASCII that pdflatex compiles with any font encoding."""

import re
import unicodedata
from itertools import repeat
from textwrap import wrap

from topoviz.errors import TopovizError
from topoviz.reporting.tables.cells import Composite, Table
from topoviz.reporting.tables.text import format_cell

GREEK_NAMES = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδζηθικλμνξπρστυφχψω"
} | {"ε": "varepsilon", "ς": "varsigma"}
GREEK_NAMES |= {letter: GREEK_NAMES[letter.lower()].capitalize() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
MATH_NAMES = GREEK_NAMES | {
    "±": "pm", "×": "times", "÷": "div", "·": "cdot", "≤": "leq", "≥": "geq", "≈": "approx",
    "≠": "neq", "∞": "infty", "→": "rightarrow", "←": "leftarrow", "∅": "emptyset",
    "↵": "hookleftarrow", "•": "bullet", "µ": "mu",
}  # fmt: skip
TEXT_NAMES = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless",
    ">": "textgreater", "|": "textbar", "`": "textasciigrave", "–": "textendash",
    "—": "textemdash", "“": "textquotedblleft", "”": "textquotedblright", "‘": "textquoteleft",
    "’": "textquoteright", "…": "dots", "ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE",
    "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "ı": "i", "£": "pounds", "€": "texteuro", "§": "S",
    "°": "textdegree", "©": "textcopyright", "¿": "textquestiondown", "¡": "textexclamdown",
    "␣": "textvisiblespace",
}  # fmt: skip
REPLACEMENTS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # arguments, after a line break
    **{character: f"\\ensuremath{{\\{name}}}" for character, name in MATH_NAMES.items()},
    **{character: f"\\{name}{{}}" for character, name in TEXT_NAMES.items()},
    **{digit: f"\\textsubscript{{{index}}}" for index, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "−": r"\ensuremath{-}",
    '"': r"\texttt{\char34}",  # the default text font has no straight quote
}
COMBINING_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
ACCENT_COMMANDS = dict(zip(COMBINING_ACCENTS, "`'^~=u.\"rHvc", strict=True))
# In characters of \footnotesize text:
COLUMN_CAPACITY, PAGE_CAPACITY = 58, 126
COLUMN_PADDING = 3
MIN_WRAP_WIDTH = 10


def escape_character(character: str) -> str:
    if character in REPLACEMENTS:
        return REPLACEMENTS[character]
    if " " <= character <= "~":
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and accents and all(accent in ACCENT_COMMANDS for accent in accents):
        for accent in accents:
            letter = f"\\{ACCENT_COMMANDS[accent]}{{{letter}}}"
        return letter
    return f"{{[}}U+{ord(character):04X}{{]}}"


def escape_latex(text: str) -> str:
    """Escape `text` as one line. A character that pdflatex has no glyph for becomes [U+XXXX]."""
    line = " ".join(unicodedata.normalize("NFC", text).split())
    escaped = "".join(map(escape_character, line))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # doubled, these form ligatures


def format_label(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9:._-]+", "-", label)


def render_cell(text: str, width: int, anchor: str, alignment: str) -> str:
    """Wrap `text` at `width` characters. `anchor` aligns its top (t) or bottom (b) line."""
    text = re.sub(r"\bp ([=<]) ", "p\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", text)
    lines = [part for line in text.splitlines() for part in wrap(line, width)]
    if len(lines) < 2:
        return escape_latex(text)
    body = r" \\ ".join(map(escape_latex, lines))
    return f"\\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{body}\\end{{tabular}}"


def compute_column_widths(header: list[str], body: list[list[str]]) -> list[int]:
    """Return each column's width in characters: its widest cell, reduced until a page fits."""
    widths = [
        max(1, min(len(name), MIN_WRAP_WIDTH), *map(len, name.split()), *map(len, cells))
        for name, *cells in zip(header, *body, strict=True)
    ]
    for limit in range(PAGE_CAPACITY, MIN_WRAP_WIDTH - 1, -1):
        widths = [min(width, limit) for width in widths]
        if sum(widths) + COLUMN_PADDING * len(widths) <= PAGE_CAPACITY:
            break
    return widths


def render_latex_table(rows: Table, caption: str, label: str) -> str:
    """Render a float that needs the packages booktabs and graphicx. All arguments are plain text.

    A table that is too wide for one column of a two-column page spans both.
    """
    columns = list(dict.fromkeys(column for row in rows for column in row))
    if not columns:
        raise TopovizError("The table has no rows to export.")
    header = list(map(str, columns))
    body = [[format_cell(row.get(column)) for column in columns] for row in rows]
    widths = compute_column_widths(header, body)
    is_narrow = sum(widths) + COLUMN_PADDING * (len(widths) - 1) <= COLUMN_CAPACITY
    environment = "table" if is_narrow else "table*"

    def get_alignment(column: str) -> str:
        cells = (row.get(column) for row in rows)
        return "l" if any(isinstance(cell, str | bool | Composite) for cell in cells) else "r"

    alignments = list(map(get_alignment, columns))

    def render_row(cells: list[str], anchor: str) -> str:
        rendered = map(render_cell, cells, widths, repeat(anchor), alignments)
        return " & ".join(rendered) + r" \\"

    body_rows = [render_row(cells, "t") for cells in body]
    has_wrapped_cells = any(r"\begin{tabular}" in row for row in body_rows)

    lines = [
        f"\\begin{{{environment}}}[tp]",
        f"\\caption{{{escape_latex(caption)}}}",
        f"\\label{{{format_label(label)}}}",
        r"\smallskip\centering\footnotesize",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{@{{}}{''.join(alignments)}@{{}}}}",
        r"\toprule",
        render_row(header, "b"),
        r"\midrule",
        ("\n\\addlinespace\n" if has_wrapped_cells else "\n").join(body_rows),
        r"\bottomrule",
        r"\end{tabular}}",
        f"\\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
