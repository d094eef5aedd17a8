"""The mark and the descriptions of the isolated word, which only the trained metric has."""

from itertools import takewhile

import numpy as np

from topoviz.arrays import Array
from topoviz.detection import AttributionScore
from topoviz.figures.aliases import PlotlySpec
from topoviz.study.analysis import Analysis, TopologyAnalysis
from topoviz.topology import Space

# The mark has no colour of its own, since every question has one, whatever its verdict.
MARK_TEXT, MARK_SYMBOL, MARK_SCALE = "◆", "diamond", 1.5
POINT_NOTE = " Diamond: the isolated word."
BAR_NOTE = " Diamond: the isolated word's first merge."


def get_isolated_token(analysis: TopologyAnalysis) -> int | None:
    """Return the index of the token to mark, or None unless `analysis` is in the trained metric."""
    if isinstance(analysis, Analysis) and analysis.isolated and analysis.space == Space.METRIC:
        return analysis.isolated.token_index
    return None


def list_word_tokens(tokens: list[str], token_index: int) -> list[int]:
    """List `token_index` and the adjacent tokens that continue its run of letters and digits."""

    def is_continuation(index: int) -> bool:
        return tokens[index - 1][-1:].isalnum() and tokens[index][:1].isalnum()

    before = list(takewhile(is_continuation, range(token_index, 0, -1)))
    after = list(takewhile(is_continuation, range(token_index + 1, len(tokens))))
    return list(range(token_index - len(before), token_index + len(after) + 1))


def find_first_merge(edges: Array, token_index: int | None) -> int | None:
    """Return the index of the shortest of a layer's [bar, 2] `edges` that has `token_index`."""
    bar_indices = np.flatnonzero((edges == token_index).any(1))
    return int(bar_indices[0]) if len(bar_indices) else None


def build_point_mark(size: float, point_count: int, index: int | None) -> PlotlySpec:
    """Build the marker properties that mark point `index`, among circles of `size`."""
    if index is None:
        return {}
    is_marked = np.arange(point_count) == index
    return {
        "symbol": np.where(is_marked, MARK_SYMBOL, "circle").tolist(),
        "size": np.where(is_marked, MARK_SCALE * size, size).tolist(),
        # For an array of sizes, Plotly defaults to translucent markers with an outline.
        "opacity": 1,
        "line": {"width": 0},
    }


def build_bar_mark(edges: Array, token_index: int | None) -> PlotlySpec:
    """Build the trace properties that mark the bar at which `token_index` first merges."""
    if (bar_index := find_first_merge(edges, token_index)) is None:
        return {}
    return {
        "text": [MARK_TEXT * (index == bar_index) for index in range(len(edges))],
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
    }


def describe_isolated_word(analysis: TopologyAnalysis, ill_posed_suffix: str = "") -> str:
    """Define the isolated word, or return "" if there is none.

    Unless the verdict is ill-posed, a disclaimer takes the position of `ill_posed_suffix`.
    """
    if not (isinstance(analysis, Analysis) and analysis.isolated):
        return ""
    word = analysis.isolated.text
    suffix = ill_posed_suffix if analysis.verdict.label == "ill-posed" else " It implies no fault."
    return f"Isolated word “{word}”: last to merge, on average over layers.{suffix}"


def describe_isolation_score(score: AttributionScore | None) -> str:
    method = "Every question has one, in a metric that was trained on labels. "
    if score is None:
        return f"{method}How often it is a word at fault has not been measured in this study."
    beats_baselines = score.hits.interval[0] > max(score.random, score.last_word)
    warning = "Read it with care: it does not beat a simple guess. " * (not beats_baselines)
    return (
        f"{method}{warning}"
        f"The isolated word is among the marked ones in {score.hits} of ill-posed test questions; "
        f"a random word would be in {score.random:.0%}, and the last word in {score.last_word:.0%}."
    )
