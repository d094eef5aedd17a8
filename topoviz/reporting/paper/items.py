"""The figures and tables of a paper export, before they are rendered."""

import re
from dataclasses import dataclass, replace

from topoviz.figures.chart import Chart, Provenance
from topoviz.reporting.paper.renderer import Composition, compose_chart
from topoviz.reporting.tables.cells import Table


@dataclass(frozen=True)
class PaperItem:
    """A figure, or a table if it has no `composition`."""

    name: str  # the stem of its files
    reference: str  # its counterpart in the papers, if any
    title: str
    caption: str
    provenance: Provenance
    rows: Table
    composition: Composition | None = None
    is_wide: bool = False  # whether a figure spans both columns

    @property
    def full_caption(self) -> str:
        """The title, caption and provenance, with commit hashes abbreviated."""
        revision = re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30}\b", r"\1", self.provenance.revision)
        parts = f"{self.title}.", self.caption, f"[{replace(self.provenance, revision=revision)}]"
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class SkippedItem:
    name: str
    reference: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}{f' ({self.reference})' * bool(self.reference)}: {self.reason}"


type Entry = PaperItem | SkippedItem


def build_figure_item(
    name: str, reference: str, chart: Chart, provenance: Provenance, is_wide: bool = False
) -> PaperItem:
    text, provenance = (chart.title, chart.caption), provenance.with_space(chart.space)
    return PaperItem(name, reference, *text, provenance, chart.rows, compose_chart(chart), is_wide)


def build_table_item(
    name: str, reference: str, title: str, caption: str, rows: Table, provenance: Provenance
) -> Entry:
    if not rows:
        return SkippedItem(name, reference, "The study has no measurements for this table.")
    return PaperItem(name, reference, title, caption, provenance, rows)
