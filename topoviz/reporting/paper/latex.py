"""The LaTeX of an export: each figure's float, and the document that includes everything."""

from collections.abc import Mapping, Sequence

from topoviz.reporting.paper.items import Entry, PaperItem, SkippedItem
from topoviz.reporting.paper.style import PaperStyle
from topoviz.reporting.tables.latex import escape_latex, render_latex_table

MARGIN_POINTS = 54
MIN_COLUMN_GAP_POINTS = 6


def render_float(item: PaperItem) -> str:
    if item.composition is None:
        return render_latex_table(item.rows, item.full_caption, f"tab:{item.name}")
    environment = "figure*" if item.is_wide else "figure"
    lines = [
        f"\\begin{{{environment}}}[tp]",
        r"\centering",
        f"\\includegraphics{{{item.name}.pdf}}",  # unscaled, which keeps the chosen font size
        f"\\caption{{{escape_latex(item.full_caption)}}}",
        f"\\label{{fig:{item.name}}}",
        f"\\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def describe_entry(entry: Entry) -> str:
    """Return a paragraph that names the entry's file and its counterpart in the papers."""
    if isinstance(entry, SkippedItem):
        return escape_latex(f"Skipped {entry}")
    reference = f" ({entry.reference})" * bool(entry.reference)
    kind, prefix = ("Table", "tab") if entry.composition is None else ("Figure", "fig")
    return f"{kind}~\\ref{{{prefix}:{entry.name}}}: {escape_latex(entry.name + reference)}."


def render_document(
    title: str, sections: Mapping[str, Sequence[Entry]], column: PaperStyle, page: PaperStyle
) -> str:
    """Render a document whose columns have the widths of the figures."""
    gap = page.width_points - 2 * column.width_points
    has_two_columns = gap >= MIN_COLUMN_GAP_POINTS
    # Chromium rounds a PDF's size up by less than a point.
    text_width = max(page.width_points, column.width_points) + 2
    geometry = f"textwidth={text_width:.2f}bp,paperwidth={text_width + 2 * MARGIN_POINTS:.2f}bp"
    lines = [
        f"\\documentclass{'[twocolumn]' * has_two_columns}{{article}}",
        r"\usepackage{booktabs,graphicx}",
        f"\\usepackage[{geometry},paperheight=297mm,vmargin={MARGIN_POINTS}bp]{{geometry}}",
        f"\\setlength{{\\columnsep}}{{{max(gap, 0):.2f}bp}}",
        r"\extrafloats{500}",
        r"\setlength{\parindent}{0pt}",
        r"\setlength{\emergencystretch}{4em}",
        r"\begin{document}",
        f"{{\\Large {escape_latex(title)}\\par}}",
    ]
    for heading, entries in sections.items():
        lines.append(f"\\section*{{{escape_latex(heading)}}}")
        lines += [describe_entry(entry) + r"\par" for entry in entries]
    for entries in sections.values():
        lines += [f"\\input{{{item.name}.tex}}" for item in entries if isinstance(item, PaperItem)]
    return "\n".join([*lines, r"\end{document}"]) + "\n"
