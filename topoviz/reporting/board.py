"""The board: pinned figures and answers with their notes, persisted in the cache directory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast
from uuid import uuid4

import msgspec
from filelock import FileLock
from plotly.io.json import to_json_plotly

from topoviz.errors import TopovizError
from topoviz.figures import browser
from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.chart import Chart, Provenance
from topoviz.figures.sanitize import replace_surrogates, strip_judge_path
from topoviz.storage.paths import get_cache_directory, write_atomically
from topoviz.study.analysis import Answer, describe_neighbour_counts, format_answer_label


@dataclass(frozen=True)
class Pin:
    """A figure or a list of answers, displayable without its study or model.

    The field names are part of the format of `board.json`.
    """

    title: str
    caption: str
    provenance: Provenance
    chart: dict[str, object] | None = None  # from `browser.serialize_chart`, as JSON values
    answers: list[Answer] = field(default_factory=list)
    note: str = ""
    id: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def from_chart(cls, chart: Chart, provenance: Provenance) -> Pin:
        encoded = to_json_plotly(replace_surrogates(browser.serialize_chart(chart)))
        return cls(
            chart.title,
            chart.caption,
            provenance.with_space(chart.space),
            msgspec.json.decode(encoded),
        )

    @classmethod
    def from_answers(
        cls, answers: Sequence[Answer], provenance: Provenance, judge: str = ""
    ) -> Pin:
        """Build a pin whose caption is `judge`, the description of the judge that labelled it."""
        title = " / ".join(dict.fromkeys(answer.question for answer in answers))
        conversations = {answer.conversation for answer in answers}
        if len(conversations) == 1 and not provenance.conversation:
            provenance = replace(provenance, conversation=conversations.pop())
        return cls(title, judge, provenance, answers=list(answers))

    def replace_view(self, view: browser.View | None) -> Pin:
        """Return a pin whose figure opens in `view`, or this pin if `view` is None."""
        if view is None or not self.chart:
            return self
        figure = cast(PlotlySpec, self.chart["figure"])
        layout = figure["layout"] | {"meta": figure["layout"].get("meta", {}) | {"view": view}}
        return replace(self, chart=self.chart | {"figure": figure | {"layout": layout}})

    def build_payload(self, large: bool = False) -> str:
        """Encode the pinned chart for the browser, without local paths."""
        chart = self.chart and self.chart | {"caption": strip_judge_path(self.caption)}
        return browser.build_payload({"chart": chart, "is_pinned": True}, self.provenance, large)


def build_answer_rows(answers: Sequence[Answer]) -> list[dict[str, str]]:
    """Format `answers` as the table rows that the dashboard, reports and slides display.

    An answer's reasoning is a separate row before it, with no label.
    """
    has_multiple_questions = len({answer.question for answer in answers}) > 1
    rows = []
    for answer in answers:
        parameters = _format_parameters(answer)
        title = f"{answer.question}: {answer.method}" if has_multiple_questions else answer.method
        if answer.reasoning:
            rows.append({"Method": f"{title}: reasoning", "Answer": answer.reasoning, "Label": ""})
        method = f"{title} ({parameters})" if parameters else title
        rows.append(
            {"Method": method, "Answer": answer.response, "Label": format_answer_label(answer)}
        )
    return rows


def _format_parameters(answer: Answer) -> str:
    k = None if answer.neighbour_counts else answer.k
    values = {"layer": answer.layer, "α": answer.alpha, "k": k, "norm": answer.norm}
    parts = [f"{name}={value:.4g}" for name, value in values.items() if value is not None]
    if answer.neighbour_counts:
        parts.append(describe_neighbour_counts(answer.neighbour_counts))
    if answer.vector_source:
        parts.append(f"vector from {answer.vector_source}")
    return ", ".join(parts)


def get_board_path() -> Path:
    return get_cache_directory() / "board.json"


def load_pins() -> list[Pin]:
    try:
        return msgspec.json.decode(get_board_path().read_bytes(), type=list[Pin])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        raise TopovizError(
            f"The board {get_board_path()} is damaged ({error}). Move it away to start a new one."
        ) from error


@contextmanager
def update_pins() -> Iterator[list[Pin]]:
    """Yield the pins and save them on exit. A file lock serialises concurrent updates."""
    try:
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        with FileLock(get_cache_directory() / "board.lock"):
            yield (pins := load_pins())
            with write_atomically(get_board_path()) as temporary_path:
                temporary_path.write_bytes(browser.encode_json(pins))
    except OSError as error:
        raise TopovizError(f"The board was not changed: {error.strerror}.") from error


def add_pin(pin: Pin) -> None:
    """Append `pin`, unless it repeats the last pin, as the second click of a double click does."""
    with update_pins() as pins:
        if not pins or replace(pins[-1], id=pin.id) != pin:
            pins.append(pin)


def set_pin_note(pin_id: str, note: str) -> None:
    with update_pins() as pins:
        pins[:] = [replace(pin, note=note) if pin.id == pin_id else pin for pin in pins]


def remove_pin(pin_id: str) -> None:
    with update_pins() as pins:
        pins[:] = [pin for pin in pins if pin.id != pin_id]


def move_pin(pin_id: str, offset: int) -> None:
    """Add `offset` to the pin's index, clamped to the board. Ignore an unknown `pin_id`."""
    with update_pins() as pins:
        pin_ids = [pin.id for pin in pins]
        if pin_id in pin_ids:
            index = pin_ids.index(pin_id)
            pins.insert(max(index + offset, 0), pins.pop(index))
