"""Upload a table of questions, preview it and map its columns to fields."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from topoviz.dashboard.components.text import show_caption
from topoviz.data import MAX_BYTES, MAX_ROWS, Row, read_table, suggest_columns
from topoviz.data.cells import get_nested_cells
from topoviz.errors import TopovizError

PREVIEW_ROW_COUNT = 5
FIELD_LABELS = {  # field: (label, tooltip)
    "question": ("Question", "The text that the model reads."),
    "ill_posed": ("Label", "1 or 0, true or false, yes or no, ambiguous or clear."),
    "subtype": ("Subtype", "Any names. They add a subtype detector and a curve for each."),
    "pair": ("Pair", "Rows with the same value stay in one split."),
    "clarification": ("Clarification", "A good clarifying question, to train learned steering."),
    "marked": ("Marked words", "The words that make it ill-posed, to score attribution."),
    "split": ("Split", "train, validation or test. Without it, a seeded split is made."),
    "context": ("Passage", "Text that comes before the question, in the same message."),
    "system": ("System prompt", "It replaces the chat template's default system prompt."),
    "messages": ("Messages", "A JSON list of chat turns. The last user turn can be the question."),
}


@dataclass(frozen=True)
class Upload:
    file: UploadedFile
    columns: dict[str, str]  # field: column name, or "" to omit the field

    @property
    def cache_key(self) -> str:
        return repr((self.file.file_id, self.columns))


def get_safe_file_name(file: UploadedFile) -> str:
    """Return the client-supplied name without directories, leading dots or NUL characters."""
    return Path(file.name.replace("\0", "")).name.lstrip(".") or "upload"


@contextmanager
def write_temporary_file(file: UploadedFile) -> Iterator[Path]:
    """Write `file` under its name, which selects the parser and appears in error messages."""
    with TemporaryDirectory() as directory:
        path = Path(directory) / get_safe_file_name(file)
        path.write_bytes(file.getvalue())
        yield path


@st.cache_resource(max_entries=2, show_spinner="Reading the file")
def _read_table_cached(file_id: str, _file: UploadedFile) -> list[Row]:
    with write_temporary_file(_file) as path:
        return read_table(path)


def upload_file(
    label: str, key: str, max_megabytes: int | None = None, tooltip: str | None = None
) -> UploadedFile | None:
    """Show an uploader whose file is kept for the session. Streamlit drops it on a tab change."""
    uploads: dict[str, UploadedFile | None] = st.session_state.setdefault("uploads", {})
    selected_file = st.file_uploader(
        label,
        key=key,
        max_upload_size=max_megabytes,
        help=tooltip,
        on_change=lambda: uploads.update({key: st.session_state[key]}),
    )
    if selected_file is None and (file := uploads.get(key)):
        with st.container(horizontal=True, vertical_alignment="center"):
            show_caption(f"Uploaded earlier: {get_safe_file_name(file)}")
            st.button("Remove", f"{key}-remove", on_click=discard_upload, args=[key])
    return selected_file or uploads.get(key)


def discard_upload(key: str) -> None:
    st.session_state.uploads.pop(key, None)


def upload_table(label: str, key: str, fields: Sequence[str]) -> Upload | None:
    """Show the uploader. Once it has a file, return that with a column for each of `fields`."""
    file = upload_file(
        label,
        key,
        max_megabytes=MAX_BYTES // 10**6,
        tooltip="CSV, TSV, XLSX, JSON, JSON Lines or one question a line; "
        f"up to {MAX_ROWS:,} rows.",
    )
    if file is None:
        return None
    rows = _read_table_cached(file.file_id, file)
    # Column names are lower case, so "Row" cannot collide with one.
    preview = [{"Row": row.number, **row} for row in rows[:PREVIEW_ROW_COUNT]]
    st.dataframe(preview, hide_index=True)
    show_caption(f"The first {len(preview)} of {len(rows):,} rows.")
    column_names, defaults = _list_columns(rows[0]), suggest_columns(rows[0])
    with st.container(horizontal=True):
        columns = {
            field: _select_column(
                field, column_names, defaults.get(field, ""), f"{key}-{field}-{file.file_id}"
            )
            for field in fields
        }
    if not columns["question"] and not columns["messages"]:
        raise TopovizError(
            "Choose the column that holds the questions. If its heading is itself a question, "
            "add a header row to the file."
        )
    return Upload(file, columns)


def _list_columns(row: Row) -> list[str]:
    """List the columns, and each string value of a JSON object as `column.key`."""
    nested = (f"{column}.{key}" for column, cell in row.items() for key in get_nested_cells(cell))
    return [*row, *nested]


def _select_column(field: str, column_names: list[str], default: str, key: str) -> str:
    label, tooltip = FIELD_LABELS[field]
    options = ["", *column_names]
    selected = st.selectbox(
        label,
        options,
        options.index(default),
        lambda name: name or "(no column)",
        key=key,
        help=tooltip,
        width=170,
        persist_state="session",
    )
    return selected or ""
