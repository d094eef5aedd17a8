"""The layouts in which a JSON document holds a table."""

from collections.abc import Mapping

from topoviz.data.cells import is_message_list
from topoviz.data.headings import is_question_heading, normalize_field_name
from topoviz.data.rows import TableParseError


def extract_items(document: object) -> list[object]:
    """Return the rows of a list, a wrapper object or a pandas layout. Anything else is one row."""
    match document:
        case list():
            return [document] if is_message_list(document) else document
        case {"columns": list(names), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case dict() if document:
            return _extract_object_items(document)
    return [document]


def _extract_object_items(document: dict[str, object]) -> list[object]:
    objects = {key: value for key, value in document.items() if isinstance(value, dict)}
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    has_question = _has_question_key(document)
    if len(objects) == len(document):
        if not has_question and any(map(_has_question_key, objects.values())):
            return list(objects.values())  # rows by ID
        if has_question or len({frozenset(column) for column in objects.values()}) == 1:
            return _transpose_columns(objects)
    if any(map(is_message_list, (lists[key] for key in lists if is_question_heading(key)))):
        return [document]
    if "question" not in map(normalize_field_name, document):
        tables = [key for key, items in lists.items() if any(map(_has_question_key, items))]
        if len(tables) > 1:
            raise TableParseError(
                f"several lists may contain the questions ({', '.join(map(repr, tables))}). "
                "Keep one."
            )
        if tables:
            return lists[tables[0]]
    if has_question:
        if len(lists) == len(document) and len(set(map(len, lists.values()))) == 1:
            return _transpose_columns({key: dict(enumerate(cells)) for key, cells in lists.items()})
        if not any(map(is_question_heading, lists)) or len(lists) > 1:
            return [document]
    record_lists = [items for items in lists.values() if items and isinstance(items[0], dict)]
    candidates = record_lists or list(lists.values())
    return candidates[0] if len(candidates) == 1 else [document]


def _has_question_key(item: object) -> bool:
    return isinstance(item, dict) and any(map(is_question_heading, item))


def _transpose_columns[K](columns: Mapping[str, Mapping[K, object]]) -> list[object]:
    indices = dict.fromkeys(index for column in columns.values() for index in column)
    return [{name: column.get(index) for name, column in columns.items()} for index in indices]
