"""Delimiter-separated values and plain text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from statistics import fmean

from topoviz.data.formats.headers import (
    HEADER_SEARCH_LINES,
    build_rows,
    find_header_index,
    has_multiple_field_headings,
    has_question_alias,
    has_question_heading,
    is_identifier_header,
    is_table,
)
from topoviz.data.rows import (
    MAX_BYTES,
    Line,
    Row,
    TableParseError,
    enforce_row_limit,
    enumerate_lines,
)

_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\0"  # never in decoded text, so a single column may contain unquoted commas
_SAMPLE_LENGTH = 2_000_000  # the number of characters from which the dialect is inferred


def parse_delimited(text: str) -> list[Row]:
    delimiter, _ = _infer_delimiter(text)
    return build_rows(enumerate_lines(_parse_records(text, delimiter, strict=True)))


def parse_plain_text(text: str) -> list[Row]:
    """Parse one question per line, or a delimited table, which spreadsheets also save as .txt."""
    delimiter, header = _infer_delimiter(text)
    if delimiter != _NO_DELIMITER and has_question_heading(header):
        if not has_multiple_field_headings(header) and _is_padded(header, delimiter, text):
            raise TableParseError(
                f"{delimiter.join(header.cells)[:40]!r} may be a header or a question. Save a "
                "table as .csv, or start a list of questions with the line 'question'.",
                header.number,
            )
        return parse_delimited(text)
    if (
        delimiter != _NO_DELIMITER
        and has_question_alias(header)
        and (is_identifier_header(header) or not _is_padded(header, delimiter, text))
    ):
        return parse_delimited(text)
    records = ([line.removesuffix("\n")] for line in io.StringIO(text, newline=None))
    return [
        Row(line.number, ["question"], ["question"], line.cells)
        for index, line in enumerate(enforce_row_limit(enumerate_lines(records)))
        if index > 0 or not has_question_alias(line)
    ]


def _parse_records(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_BYTES)  # the default is shorter than some responses
    # Spaces after a delimiter belong to the cell, unless the file has them before opening quotes.
    has_padded_quotes = re.search(rf'(^|[\n{delimiter}]) +"[^"]', text[:_SAMPLE_LENGTH])
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        skipinitialspace=bool(has_padded_quotes),
        strict=strict,
    )
    row_number = 1
    try:
        for record in reader:
            yield record
            row_number += 1
    except csv.Error as error:
        raise TableParseError(
            "a quote is unterminated or followed by more text. "
            "Quote the whole cell, and double the quotes inside it.",
            row_number,
        ) from error


def _infer_delimiter(text: str) -> tuple[str, Line]:
    """Return the delimiter and the header that it yields. `csv.Sniffer` fails on prose."""
    sample = text[:_SAMPLE_LENGTH]
    candidates = [((False, False, 0.0, 0), _NO_DELIMITER, Line(1, [""]))]
    for delimiter in _NO_DELIMITER + _DELIMITERS:
        records = _parse_records(sample, delimiter, strict=False)
        if not (lines := list(islice(enumerate_lines(records), HEADER_SEARCH_LINES))):
            continue
        header_index = find_header_index(lines)
        header = lines[header_index]
        column_count = len(header.cells)
        if delimiter == _NO_DELIMITER or is_table(
            lines, header_index, _is_padded(header, delimiter, sample)
        ):
            regularity = fmean(len(line.cells) == column_count for line in lines[header_index:])
            score = has_question_heading(header), column_count > 1, regularity, column_count
            candidates.append((score, delimiter, header))
    _, delimiter, header = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, header


def _is_padded(header: Line, delimiter: str, text: str) -> bool:
    """Test whether `text` has a space after each delimiter of `header`."""
    padded_line = f"{delimiter} ".join(cell.lstrip(" ") for cell in header.cells)
    return padded_line.replace('"', "") in text[:_SAMPLE_LENGTH].replace('"', "")
