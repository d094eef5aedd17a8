"""Labels that the user has set. They override every judge."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

import msgspec
from filelock import FileLock

from topoviz.data import Question, QuestionLike, to_question
from topoviz.errors import TopovizError
from topoviz.steering.labels import LABELS
from topoviz.storage.paths import get_cache_directory, write_atomically


class Correction(TypedDict):
    question: str
    response: str
    label: str
    conversation: NotRequired[str]  # as JSON, if the question has one


type CorrectionKey = tuple[str, str, str]  # question, response, conversation


def build_correction_key(question: Question, response: str) -> CorrectionKey:
    parts = question.conversation.to_dict()
    return question.text, response, json.dumps(parts, ensure_ascii=False) if parts else ""


def get_row_key(row: dict[str, str]) -> CorrectionKey:
    return row["question"], row["response"], row.get("conversation", "")


def get_corrections_path() -> Path:
    return get_cache_directory() / "corrections.json"


def load_corrections() -> list[dict[str, str]]:
    """Return the saved rows of question, response and label."""
    try:
        rows = (
            json.loads(get_corrections_path().read_bytes())
            if get_corrections_path().exists()
            else []
        )
        for index, row in enumerate(msgspec.convert(rows, list[Correction])):
            if row["label"] not in LABELS:
                raise ValueError(f"Unknown label {row['label']!r} - at $[{index}]")
    except (ValueError, msgspec.ValidationError) as error:
        raise TopovizError(
            f"{get_corrections_path()} is damaged ({error}). Repair or move it."
        ) from error
    return rows  # not the converted rows, which lack any keys that the user added


def load_corrected_labels() -> dict[CorrectionKey, str]:
    return {get_row_key(row): row["label"] for row in load_corrections()}


def save_correction(question: QuestionLike, response: str, label: str) -> None:
    if label not in LABELS:
        raise TopovizError(f"Unknown label {label!r}. Choose from: {', '.join(LABELS)}.")
    text, _, conversation = key = build_correction_key(to_question(question), response)
    correction = {"question": text, "response": response, "label": label}
    if conversation:
        correction["conversation"] = conversation
    _replace_rows(key, [correction])


def delete_correction(question: QuestionLike, response: str) -> None:
    """Restore the judge's label for `response`. Do nothing if it has no correction."""
    _replace_rows(build_correction_key(to_question(question), response), [])


def _replace_rows(key: CorrectionKey, new_rows: list[dict[str, str]]) -> None:
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with (
        FileLock(get_corrections_path().with_suffix(".lock")),
        write_atomically(get_corrections_path()) as temporary_path,
    ):
        rows = [row for row in load_corrections() if get_row_key(row) != key] + new_rows
        temporary_path.write_text(json.dumps(rows, indent=1), "utf-8")
