"""No message that the dashboard can show names a command-line flag or has backticks."""

import ast
import re
from pathlib import Path

import pytest

from topoviz.data import load_dataset
from topoviz.errors import Remedy, TopovizError, reword_for_dashboard

ROOT = Path(__file__).parents[1]
COMMAND_LINE_SYNTAX = re.compile(
    r"`[^`]*\w|\w`|(?<!\S)--[a-z]|\btopoviz (app|compare|download|fit|score|steer|sweep)\b"
)
# The dashboard shows no message of these. errors.py holds both wordings of each remedy.
EXCLUDED_PATHS = (
    "topoviz/cli/",
    "topoviz/errors.py",
    "topoviz/reporting/notebook.py",
    "topoviz/reporting/paper/catalog.py",
    "topoviz/reporting/paper/chromium.py",
    "topoviz/reporting/paper/export.py",
    "topoviz/reporting/report.py",
    "topoviz/steering/judge/__init__.py",
)


def list_sentences(path):
    """List the string literals that have a space, except docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    values = [node.value for node in nodes if type(node) is ast.Constant and node not in docstrings]
    return [value for value in values if isinstance(value, str) and " " in value]


def test_messages_name_flags_only_through_a_remedy():
    paths = [*ROOT.glob("pages/*.py"), *ROOT.glob("topoviz/**/*.py")]
    assert not [
        (path.name, sentence)
        for path in paths
        if not path.relative_to(ROOT).as_posix().startswith(EXCLUDED_PATHS)
        for sentence in list_sentences(path)
        if COMMAND_LINE_SYNTAX.search(sentence)
    ]


@pytest.mark.parametrize("remedy", Remedy)
def test_each_remedy_is_reworded_inside_a_message(remedy):
    message = f"row 3: a cause. {remedy.format('org/name')}, or retry."
    reworded = reword_for_dashboard(message)
    assert COMMAND_LINE_SYNTAX.search(message) and not COMMAND_LINE_SYNTAX.search(reworded)
    assert reworded == f"row 3: a cause. {remedy.value[1].format('org/name')}, or retry."


def test_error_has_both_wordings():
    with pytest.raises(TopovizError, match="`topoviz download clamber`") as raised:
        load_dataset("clamber")
    assert "Download clamber under Studies › Datasets" in reword_for_dashboard(str(raised.value))


def test_quoted_text_is_not_reworded():
    message = "unknown label 'what does `ls --all` do'"
    assert reword_for_dashboard(message) == message
