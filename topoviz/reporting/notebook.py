"""Render an analysis or a study as the HTML output of a notebook cell.

The output is an offline report in a sandboxed iframe, so that its scripts and styles cannot
conflict with the notebook's, or with another output's.
"""

import gzip
from base64 import b64encode
from html import escape

from topoviz.figures.chart import Provenance, build_provenance
from topoviz.figures.detection import scores, verdict
from topoviz.figures.persistence.linked import build_linked_payload
from topoviz.figures.sanitize import replace_surrogates
from topoviz.reporting.document import FigureItem, Item, Section, render_document
from topoviz.reporting.questions import resolve_space
from topoviz.reporting.tables.detection import build_score_table, summarize_length_control
from topoviz.study import Analysis, Study, TopologyAnalysis
from topoviz.study.dataframes import NO_MATH_CLASSES
from topoviz.study.fitting.pipeline import get_default_layer

# Compression makes the output, most of which is plotly.js, less than half as large.
DECOMPRESSION_SCRIPT = """<script>(async () => {
  const bytes = Uint8Array.from(atob(`%s`), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream(`gzip`));
  const html = await new Response(stream).text();
  document.open();
  document.write(html);
  document.close();
})();</script>"""
FRAME_HEAD = """<style>
body { font-size: 14px !important; margin: 0 !important; padding: 0.5rem !important; }
h1 { display: none; }
section, section > .drawing { border: 0 !important; margin-top: 0 !important; }
</style><script>
innerHeight = 720; // plots are sized from this, and the frame from the plots, which would loop
new ResizeObserver(([{ target }]) => parent.postMessage(target.offsetHeight + 1, "*"))
  .observe(document.documentElement);
</script></head>"""
RESIZE_HANDLER = (
    "window.addEventListener('message', ({ source, data }) => "
    "{ if (source === this.contentWindow) this.style.height = `${Number(data)}px`; })"
)


def render_html(value: TopologyAnalysis | Study, space: str | None = None) -> str:
    """Render `value` with its figures in `space`, by default the first of its spaces."""
    if isinstance(value, Study):
        return _render_frame(
            f"Study {value.name}", _build_study_items(value, resolve_space(value, space))
        )
    analysis = value.to_space(space or value.spaces[0])
    return _render_frame(value.question, _build_analysis_items(analysis))


def _build_analysis_items(analysis: TopologyAnalysis) -> list[Item]:
    layer = get_default_layer(len(analysis.clouds))
    provenance = Provenance(
        model=analysis.model_name,
        revision="",
        study="",
        layer=layer,
        span=analysis.span,
        seed="",
        question=analysis.question,
        conversation=analysis.conversation,
    )
    return [*_describe_verdict(analysis), _build_linked_views(analysis, provenance)]


def _describe_verdict(analysis: TopologyAnalysis) -> list[str]:
    if not isinstance(analysis, Analysis):
        return ["There is no verdict, since this analysis has no study."]
    result = analysis.verdict
    summary = f"{result.label.capitalize()}: {verdict.describe_verdict(result)}."
    return [summary, verdict.UNFAMILIAR_WARNING] if result.unfamiliar else [summary]


def _build_study_items(study: Study, space: str) -> list[Item]:
    """Build the scores and a built-in example. The study's own questions are never shown."""
    contents, sources = study.contents, study.settings.sources
    results = contents.results["binary"]
    items: list[Item] = [
        f"{len(contents.ids):,} questions from {', '.join(sources)}.\n{build_provenance(study)}",
        build_score_table(scores.get_headline_scores(results), sources),
        summarize_length_control(results.scores)[0],
    ]
    for example in contents.examples[:1]:
        provenance = build_provenance(study, question=example.question)
        items += [
            f"Example: {example.question}",
            _build_linked_views(example.to_space(space), provenance),
        ]
    return items


def _build_linked_views(analysis: TopologyAnalysis, provenance: Provenance) -> FigureItem:
    return FigureItem(build_linked_payload(analysis, provenance))


def _render_frame(title: str, items: list[Item]) -> str:
    """Put `title` outside the iframe, since viewers of untrusted notebooks remove iframes."""
    document = render_document(title, [Section("", items)]).replace("</head>", FRAME_HEAD, 1)
    compressed = b64encode(gzip.compress(document.encode(), 5, mtime=0)).decode()
    escaped_title = escape(str(replace_surrogates(title)))
    return (
        f'<p class="{NO_MATH_CLASSES}" dir="auto"><strong>{escaped_title}</strong></p>'
        '<iframe title="topoviz" sandbox="allow-scripts allow-downloads" '
        f'style="width: 100%; height: 560px; border: 0" onload="{escape(RESIZE_HANDLER)}" '
        f'srcdoc="{escape(DECOMPRESSION_SCRIPT % compressed)}"></iframe>'
    )
