"""The results for one question: its analysis, and its judged answers."""

from collections.abc import Callable
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from topoviz.arrays import Array
from topoviz.data import NO_CONVERSATION, Conversation
from topoviz.detection import Features, Verdict
from topoviz.detection.isolation import IsolatedWord
from topoviz.errors import TopovizError
from topoviz.steering.labels import describe_label
from topoviz.study.display import NotebookDisplay
from topoviz.topology import DESCRIPTORS, Barcode, Space, barcode, compute_descriptors
from topoviz.topology.spaces import normalize_states

if TYPE_CHECKING:
    from pandas import DataFrame

BAR_COLUMNS = ("layer", "bar", "lifetime", "index_a", "index_b", "token_a", "token_b")
DESCRIPTOR_COLUMNS = ("layer", "descriptor", "value")


@dataclass(frozen=True, eq=False)
class TopologyAnalysis(NotebookDisplay):
    """A question's point clouds and barcodes, which need a model but no study."""

    question: str
    tokens: list[str]
    clouds: Array  # [layer, token, axis]: the point clouds that persistence is computed on
    _: KW_ONLY
    conversation: Conversation = NO_CONVERSATION
    # For the provenance of its figures, and empty where a stored study did not record them:
    model_name: str = ""  # never an absolute path
    span: str = ""
    space: str = Space.PAPER.value  # of `clouds`

    def __repr__(self) -> str:
        sizes = "{} layers, {} tokens, {} dimensions".format(*self.clouds.shape)
        verdict = "" if self.p_ill_posed is None else f", p_ill_posed={self.p_ill_posed:.3f}"
        return f"{type(self).__name__}({self.question!r}, {sizes}{verdict})"

    @property
    def p_ill_posed(self) -> float | None:
        """None, since only a study's detectors give a verdict."""
        return None

    @property
    def lifetimes(self) -> Array:
        """[layer, bar], shortest first."""
        return self._barcode.lifetimes

    @property
    def edges(self) -> Array:
        """[layer, bar, 2]: the tokens that each bar's MST edge joins."""
        return self._barcode.edges

    @property
    def descriptors(self) -> Array:
        """[layer, descriptor]"""
        return compute_descriptors(self.lifetimes)

    @property
    def spaces(self) -> list[str]:
        """The spaces that `to_space` accepts, the default view first."""
        return [*self._find_other_spaces(), self.space]

    def to_space(self, space: str) -> Self:
        """Return this analysis with its clouds, bars and descriptors in `space`."""
        if space == self.space:
            return self
        if space not in (others := self._find_other_spaces()):
            choices = ", ".join(self.spaces)
            raise TopovizError(f"Unknown space {str(space)!r}. Choose from: {choices}.")
        return replace(self, clouds=others[space](), space=str(space))

    def _find_other_spaces(self) -> dict[str, Callable[[], Array]]:
        """Map each space that these clouds convert to, to a function that converts them."""
        if self.space != Space.PAPER:
            return {}
        return {Space.UNIT.value: lambda: normalize_states(self.clouds)}

    @cached_property
    def _barcode(self) -> Barcode:
        return barcode(self.clouds)

    def to_dict(self) -> dict[str, object]:
        return {
            "question": self.question,
            **self.conversation.to_dict(),
            "p_ill_posed": self.p_ill_posed,
            "tokens": self.tokens,
            "lifetimes": self.lifetimes.tolist(),
            "edges": self.edges.tolist(),
            "descriptors": self.descriptors.tolist(),
        }

    def to_frame(self, table: Literal["bars", "descriptors"] = "bars") -> DataFrame:
        """Return one row for each layer and bar, or for each layer and descriptor.

        Layers count from 1. `bar`, `index_a` and `index_b` index `lifetimes` and `tokens` from 0.
        """
        from pandas import DataFrame

        if table == "bars":
            frame = DataFrame(self._list_bars(), columns=BAR_COLUMNS)
        elif table == "descriptors":
            frame = DataFrame(self._list_descriptors(), columns=DESCRIPTOR_COLUMNS)
        else:
            raise TopovizError(f"Unknown table {table!r}. Choose from: bars, descriptors.")
        identifiers = {"question": self.question, **self.conversation.to_dict()}
        for position, (name, value) in enumerate(identifiers.items()):
            frame.insert(position, name, [value] * len(frame))
        return frame

    def _list_bars(self) -> list[tuple[object, ...]]:
        lifetimes, tokens = self.lifetimes.tolist(), self.tokens
        return [
            (layer + 1, bar, lifetimes[layer][bar], a, b, tokens[a], tokens[b])
            for layer, edges in enumerate(self.edges.tolist())
            for bar, (a, b) in enumerate(edges)
        ]

    def _list_descriptors(self) -> list[tuple[object, ...]]:
        return [
            (layer, name, value)
            for layer, values in enumerate(self.descriptors.tolist(), 1)
            for name, value in zip(DESCRIPTORS, values, strict=True)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(TopologyAnalysis):
    """A question's topology, with a study's verdict on it."""

    features: Features  # one row
    verdict: Verdict
    attribution: Array  # [word of question.split()]: above 0 is evidence for ill-posed
    # None if the study has no trained metric:
    metric_clouds: Array | None = None  # [layer, token, axis]
    isolated: IsolatedWord | None = None

    @property
    def p_ill_posed(self) -> float:
        return self.verdict.p_ill_posed

    @property
    def isolated_word(self) -> str | None:
        """The word that merges last under the trained metric, on average over the layers."""
        return self.verdict.isolated_word

    def _find_other_spaces(self) -> dict[str, Callable[[], Array]]:
        if self.space != Space.PAPER or (clouds := self.metric_clouds) is None:
            return {}
        return {Space.METRIC.value: lambda: clouds}

    def to_dict(self) -> dict[str, object]:
        return {
            **build_verdict_row(self.question, self.verdict, self.conversation),
            "subtypes": self.verdict.subtypes,
            "detectors": self.verdict.detectors,
            **super().to_dict(),
            "words": self.question.split(),
            "attribution": self.attribution.tolist(),
        }


@dataclass(frozen=True)
class Answer:
    question: str
    method: str
    response: str
    label: str
    layer: int | None = None
    alpha: float | None = None
    k: int | None = None
    norm: float | None = None
    _: KW_ONLY
    conversation: Conversation = NO_CONVERSATION
    reasoning: str = ""  # of a reasoning model; `response` is then only its final answer
    vector_source: str = ""  # the study that supplied the steering vector, if it is another
    # The sizes used from D+ and from D−, if either set has fewer than `k` examples:
    neighbour_counts: tuple[int, int] | None = field(default=None, compare=False)
    is_corrected: bool = False  # whether `label` is the user's rather than the judge's

    def to_dict(self) -> dict[str, object]:
        """Return a flat row, with the conversation's parts and the non-empty keyword fields."""
        row = asdict(self)
        del row["conversation"]
        for name in "reasoning", "vector_source", "neighbour_counts", "is_corrected":
            if not row[name]:
                del row[name]
        return row | self.conversation.to_dict()


def describe_neighbour_counts(counts: tuple[int, int]) -> str:
    return f"{counts[0]} from D+ and {counts[1]} from D−"


def format_answer_label(answer: Answer) -> str:
    return describe_label(answer.label) + " (your label)" * answer.is_corrected


def build_verdict_row(
    question: str, verdict: Verdict, conversation: Conversation = NO_CONVERSATION
) -> dict[str, object]:
    return {
        "question": question,
        **conversation.to_dict(),
        "p_ill_posed": verdict.p_ill_posed,
        "verdict": verdict.label,
        "subtype": verdict.subtype,
        "unfamiliar": verdict.unfamiliar,
        "isolated_word": verdict.isolated_word,
    }
