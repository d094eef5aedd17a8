"""The composed overview of one question, and its table of steered answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from topoviz.figures.detection import verdict
from topoviz.figures.persistence import curves, isolation
from topoviz.figures.persistence.barcodes import plot_barcode
from topoviz.figures.persistence.frames import plot_layer_cloud
from topoviz.reporting.board import build_answer_rows
from topoviz.reporting.paper.items import Entry, PaperItem, SkippedItem, build_table_item
from topoviz.reporting.paper.renderer import Block, Composition, build_chart_block
from topoviz.reporting.questions import build_analysis_provenance, collect_answers, list_turns
from topoviz.reporting.tables.steering import build_label_cell
from topoviz.steering import get_unavailable_reason
from topoviz.steering.judge import load_judge
from topoviz.steering.specs import Method
from topoviz.study import Analysis, Answer, Study
from topoviz.study.analysis import format_answer_label
from topoviz.topology import compute_pca_layout

MAX_TEXT_LENGTH = 400  # characters of each text in the figure; its CSV has the whole text
MAX_TURN_COUNT = 4
MIN_AREA_HEIGHT, BAR_HEIGHT = 250, 18  # of the cloud and the barcode, in layout pixels
MAX_BAR_COUNT = 20  # with more, only some bars are labelled, so that the figure fits a page


def truncate_text(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_TEXT_LENGTH else line[:MAX_TEXT_LENGTH] + "…"


def build_question_block(analysis: Analysis) -> Block:
    turns = [f"{role}: {truncate_text(text)}" for role, text in list_turns(analysis.conversation)]
    if (omitted_count := len(turns) - MAX_TURN_COUNT) > 0:
        turns[1 : omitted_count + 2] = [f"({omitted_count + 1} more messages)"]
    lines = [
        *turns,
        f"Verdict: {analysis.verdict.label}, {verdict.describe_verdict(analysis.verdict)}.",
    ]
    if isolation.get_isolated_token(analysis) is not None:
        lines.append(truncate_text(isolation.describe_isolated_word(analysis)))
    return Block(f"“{truncate_text(analysis.question)}”", "\n".join(lines))


def build_overview(
    study: Study, analysis: Analysis, answers: Sequence[Answer], name: str
) -> PaperItem:
    """Compose the question, its point cloud, barcode and trajectories, and `answers`."""
    contents, layer = study.contents, study.settings.layer
    charts = {
        "point cloud": plot_layer_cloud(analysis, compute_pca_layout(analysis.clouds), layer),
        "barcode": plot_barcode(analysis, layer),
    }
    if len(analysis.tokens) > 1:
        charts["trajectory"] = curves.plot_question_trajectories(contents, analysis)
    blocks, captions = [], [verdict.describe_reliability(contents)]
    captions += verdict.list_warnings(contents, analysis.verdict)
    for letter, chart in zip("abc", charts.values(), strict=False):
        blocks.append(build_chart_block(chart, f"({letter}) {chart.title}"))
        captions.append(f"({letter}) {chart.caption}")
    area_height = max(MIN_AREA_HEIGHT, BAR_HEIGHT * min(len(analysis.tokens), MAX_BAR_COUNT))
    for block in blocks[:2]:
        block.subplots[0]["layout"]["meta"] = {
            "areaHeight": area_height,
            "maxRowCount": MAX_BAR_COUNT,
        }
    rows = [[build_question_block(analysis)], blocks[:2], blocks[2:]]
    if answers:
        letter = "abcd"[len(blocks)]
        rows.append([Block(f"({letter}) Steered answers")])
        rows.append(
            [
                Block(f"{a.method}: {format_answer_label(a)}", truncate_text(a.response))
                for a in answers
            ]
        )
        captions.append(f"({letter}) {load_judge().description}")
    data = [{"panel": panel} | row for panel, chart in charts.items() for row in chart.rows]
    data += [{"panel": "answers"} | answer.to_dict() for answer in answers]
    title = "Overview of one question"
    return PaperItem(
        name,
        "Figure 1 of both papers",
        title,
        " ".join(captions),
        build_analysis_provenance(study, None, analysis).with_space(analysis.space),
        data,
        Composition(title, list(filter(None, rows))),
        is_wide=True,
    )


def list_question_entries(study: Study, analysis: Analysis, prefix: str) -> Iterator[Entry]:
    answers = collect_answers(study, analysis)
    yield build_overview(study, analysis, answers, f"{prefix}-overview")
    names = f"{prefix}-answers", "neuron paper, Table 7"
    if answers:
        provenance = build_analysis_provenance(study, None, analysis)
        text = "Answers before and after steering", load_judge().description
        # Reasoning can fill pages, so only the overview's CSV has it.
        rows = build_answer_rows([replace(answer, reasoning="") for answer in answers])
        table = [
            {**row, "Label": build_label_cell(answer.label)}
            for row, answer in zip(rows, answers, strict=True)
        ]
        yield build_table_item(*names, *text, table, provenance)
    else:
        yield SkippedItem(*names, get_unavailable_reason(Method.GLOBAL, study.contents.steering))
