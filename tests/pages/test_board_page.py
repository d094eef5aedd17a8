import plotly.graph_objects as go
import pytest

from topoviz.figures.chart import Chart, build_provenance
from topoviz.reporting import board
from topoviz.reporting.board import Pin
from topoviz.study import Answer


@pytest.fixture(autouse=True)
def isolate_board(monkeypatch, tmp_path):
    monkeypatch.setattr(board, "get_board_path", lambda: tmp_path / "board.json")


@pytest.fixture
def pins(tiny_study):
    provenance = build_provenance(tiny_study)
    answer = Answer("Who won?", "local", "![x](x.png) Which final?", "grounded")
    pins = [
        Pin.from_chart(Chart("Bars", "", go.Figure(go.Bar(y=[1])), []), provenance),
        Pin.from_answers([answer], provenance, "How good the judge is."),
    ]
    for pin in pins:
        board.add_pin(pin)
    return pins


def test_empty_board_shows_instructions(open_page):
    assert "Press Pin" in open_page("board").text


def test_damaged_board_file_shows_error(open_page):
    board.get_board_path().write_text("{")
    assert "is damaged" in open_page("board").text


def test_board_changes_persist_across_sessions(open_page, pins):
    chart, answers = pins
    app = open_page("board")
    assert list(app.charts) == ["Bars"]
    assert "![x](x.png) Which final?" in app.text
    assert "How good the judge is." in app.text
    app.text_area(f"note-{chart.id}").set_value("Look here").run()
    app.button(f"Down-{chart.id}").click().run()
    app = open_page("board")
    assert [area.value for area in app.text_area] == ["", "Look here"]
    app.button(f"Remove-{answers.id}").click().run()
    assert [pin.id for pin in board.load_pins()] == [chart.id]


def test_presentation_mode_shows_one_pin(open_page, pins):
    app = open_page("board", present="true")
    assert app.charts and "Which final?" not in app.text
    next(button for button in app.button if button.label == "Next").click().run()
    assert not app.charts and "Which final?" in app.text


def test_note_from_another_session_is_not_overwritten(open_page, pins):
    chart, answers = pins
    app = open_page("board")
    board.set_pin_note(chart.id, "From another tab")
    app.text_area(f"note-{answers.id}").set_value("From this tab").run()
    expected = ["From another tab", "From this tab"]
    assert [area.value for area in app.text_area] == expected
    assert [pin.note for pin in board.load_pins()] == expected
