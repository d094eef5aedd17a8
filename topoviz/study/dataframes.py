"""Lists of results that convert to pandas DataFrames. pandas is imported on first use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from topoviz.data import Question
from topoviz.detection import Score, Verdict
from topoviz.errors import TopovizError
from topoviz.study.analysis import Answer, build_verdict_row
from topoviz.study.samples import build_rate_rows

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from pandas import DataFrame

NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"  # or a notebook typesets text between two "$"


class ResultList[T](list[T]):
    """A list that converts to a DataFrame, and that a notebook displays as one."""

    def build_rows(self) -> Sequence[Mapping[str, object]]:
        raise NotImplementedError

    def to_frame(self) -> DataFrame:
        """Return one row for each result, in this list's order."""
        from pandas import DataFrame

        return DataFrame(self.build_rows())

    def _repr_html_(self) -> str:
        from pandas import option_context

        with option_context("display.max_colwidth", None):
            return f'<div class="{NO_MATH_CLASSES}">{self.to_frame()._repr_html_() or ""}</div>'


class RecordList[T: DataclassInstance](ResultList[T]):
    """Dataclass instances, whose fields are the columns."""

    def build_rows(self) -> list[dict[str, object]]:
        return [asdict(record) for record in self]


class AnswerList(ResultList[Answer]):
    def build_rows(self) -> list[dict[str, object]]:
        return [answer.to_dict() for answer in self]

    def compute_rates(self) -> DataFrame:
        """Return each label's rate and 95% interval, for each question's sampled answers."""
        from pandas import DataFrame

        if not (rows := build_rate_rows(self)):
            raise TopovizError("Rates need answers that were sampled at a temperature above 0.")
        return DataFrame(rows)


class ScoreList(ResultList[Score]):
    def build_rows(self) -> list[dict[str, object]]:
        return [flatten_score(score) for score in self]


class VerdictList(ResultList[Verdict]):
    """The verdicts on `questions`. If `inputs` is a pandas Series, the frame has its index."""

    def __init__(
        self,
        verdicts: Iterable[Verdict] = (),
        questions: Sequence[Question] = (),
        inputs: object = None,
    ) -> None:
        super().__init__(verdicts)
        self._original_verdicts, self._questions = tuple(self), questions
        index = getattr(inputs, "index", None)
        self._index = None if callable(index) else index  # a list's `index` is a method

    def build_rows(self) -> list[dict[str, object]]:
        questions = [self._questions[position] for position in self._find_positions()]
        return [
            build_verdict_row(question.text, verdict, question.conversation)
            | {f"p_{name}": probability for name, probability in verdict.detectors.items()}
            for question, verdict in zip(questions, self, strict=True)
        ]

    def to_frame(self) -> DataFrame:
        positions = self._find_positions()
        index = positions if self._index is None else self._index[positions]
        return super().to_frame().set_axis(index)

    def _find_positions(self) -> list[int]:
        """Return each verdict's index in the input, since the list may have been reordered."""
        positions = {id(verdict): i for i, verdict in enumerate(self._original_verdicts)}
        if any(id(verdict) not in positions for verdict in self):
            raise TopovizError(
                "This list has verdicts from another call to score. "
                "Convert each call's list with to_frame(), and join them with pandas.concat."
            )
        return [positions[id(verdict)] for verdict in self]


def flatten_score(score: Score) -> dict[str, object]:
    """Return the scalar fields. With no valid prediction, the metrics are None rather than 0."""
    row: dict[str, object] = {}
    for name, value in asdict(score).items():
        if name == "interval":
            row["accuracy_low"], row["accuracy_high"] = value
        elif name in ("flagged_errors", "unflagged_errors"):
            rate = getattr(score, name)
            row[name] = rate.value if rate and rate.n else None
        elif name not in ("confusion", "by_source"):
            row[name] = value
    metrics = "accuracy", "accuracy_low", "accuracy_high", "macro_f1", "precision", "recall"
    return row if score.valid else row | dict.fromkeys(metrics)
