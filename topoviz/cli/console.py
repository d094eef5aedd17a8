"""Terminal output: results go to stdout, and progress and notices to stderr."""

import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Never

from tqdm import tqdm

MAX_COLUMN_WIDTH = 60  # longer cells overflow, and do not widen the other rows


class ProgressBars:
    """A progress callback that shows one bar per stage."""

    def __init__(self) -> None:
        self.stage: tuple[str, int] | None = None
        self.bar: tqdm[Never] | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self.bar is None or (stage, total) != self.stage:
            self.close()
            self.stage = stage, total
            self.bar = tqdm(
                desc=stage,
                total=total,
                delay=1,
                mininterval=0.2 if sys.stderr.isatty() else 15,
                smoothing=0,
                leave=False,
            )
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


progress = ProgressBars()


def escape_unencodable_output() -> None:
    """Print characters that stdout's encoding lacks as backslash escapes, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_notice(message: object) -> None:
    progress.close()
    print(message, file=sys.stderr)


def print_result(value: object, as_json: bool, text: str) -> None:
    progress.close()
    print(json.dumps(value) if as_json else text)


def format_cell(value: object) -> str:
    """Format `value` on one line, with control characters replaced."""
    if isinstance(value, list | tuple):
        return "–".join(map(format_cell, value))
    if isinstance(value, float):
        return f"{value:.3f}"
    text = " ".join(str("-" if value is None else value).split())
    return "".join(character if character.isprintable() else "�" for character in text)


def format_table(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    lines = [list(columns), *([format_cell(row.get(column)) for column in columns] for row in rows)]
    column_widths = [
        min(max(map(len, column)), MAX_COLUMN_WIDTH) for column in zip(*lines, strict=True)
    ]
    return "\n".join(
        "  ".join(map(str.ljust, line, column_widths, strict=True)).rstrip() for line in lines
    )
