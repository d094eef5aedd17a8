import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from io import BytesIO

import numpy as np
import plotly.graph_objects as go
import pytest
from PIL import Image
from pptx import Presentation

from topoviz.data import Conversation, Message
from topoviz.errors import TopovizError
from topoviz.figures.chart import Chart, Provenance
from topoviz.reporting import board
from topoviz.reporting.board import Pin
from topoviz.reporting.deck import build_presentation
from topoviz.reporting.document import render_board
from topoviz.study import Answer

PROVENANCE = Provenance("a-model", "a-revision", "a-study", "all", "question", 7)
MARKUP = "=1+1 </script><script>alert(1)</script> ![x](x.png) {{ 7 * 7 }}"


@pytest.fixture(autouse=True)
def isolate_board(monkeypatch, tmp_path):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))


def build_figure_pin(title="Lifetimes"):
    figure = go.Figure(go.Scatter(x=[1, 2], y=np.array([3.0, 4.0])))
    rows = [{"layer": np.int64(1), "mean": np.float32(0.5), "gap": float("nan")}]
    return Pin.from_chart(Chart(title, "How to read it.", figure, rows), PROVENANCE)


def build_answers_pin(*responses):
    answers = [Answer(MARKUP, "local", text, "generic", 14, 2.5, 20, 31.0) for text in responses]
    return Pin.from_answers(answers, PROVENANCE, "The judge's agreement.")


def load_titles():
    return "".join(pin.title for pin in board.load_pins())


def test_pins_round_trip_through_the_board_file():
    pins = [build_figure_pin(), build_answers_pin("Which one?")]
    for pin in pins:
        board.add_pin(pin)
    assert board.load_pins() == pins
    assert pins[0].chart["rows"] == [{"layer": 1, "mean": 0.5, "gap": None}]


def test_move_annotate_and_remove_update_the_stored_pins():
    a, b, c = pins = [build_figure_pin(title) for title in "abc"]
    for pin in pins:
        board.add_pin(pin)
    board.move_pin(a.id, -1)
    board.move_pin(c.id, 1)
    assert load_titles() == "abc"
    board.move_pin(a.id, 1)
    board.move_pin(c.id, -1)
    assert load_titles() == "bca"
    board.remove_pin(b.id)
    board.move_pin(b.id, 1)  # a stale browser tab can send the id of a removed pin
    board.set_pin_note(a.id, "mine")
    assert [(pin.title, pin.note) for pin in board.load_pins()] == [("c", ""), ("a", "mine")]


def test_concurrent_add_pin_calls_keep_every_pin():
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(board.add_pin, map(build_figure_pin, "abcdefghij")))
    assert sorted(load_titles()) == list("abcdefghij")


def test_failed_write_preserves_the_board_file(monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    board.add_pin(build_figure_pin("a"))
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(TopovizError, match="No space left"):
        board.add_pin(build_figure_pin("b"))
    assert load_titles() == "a"


def test_corrupt_board_file_is_not_overwritten():
    board.get_board_path().write_text('[{"title": ')
    with pytest.raises(TopovizError, match="damaged"):
        board.add_pin(build_figure_pin())
    assert board.get_board_path().read_text() == '[{"title": '


def test_render_board_escapes_markup():
    pins = [replace(build_figure_pin(MARKUP), note=MARKUP), build_answers_pin(MARKUP)]
    html = render_board(pins)
    assert "<script>alert" not in html
    assert html.count("&lt;script&gt;alert(1)&lt;/script&gt; ![x](x.png) {{ 7 * 7 }}") == 3


def export_presentation(pins):
    Image.new("RGB", (300, 900)).save(png := BytesIO(), "PNG")
    return Presentation(BytesIO(build_presentation(pins, {pin.id: png.getvalue() for pin in pins})))


def test_slide_contains_picture_note_and_provenance_within_bounds():
    note = "word " * 400 + "end\x00"
    presentation = export_presentation([replace(build_figure_pin(MARKUP), note=note)])
    [slide] = presentation.slides
    texts = [shape.text for shape in slide.shapes if shape.has_text_frame]
    assert slide.shapes.title.text == MARKUP
    assert str(PROVENANCE) in texts
    assert any(text.startswith("word") and text.endswith("…") for text in texts)
    assert note[:-1] in slide.notes_slide.notes_text_frame.text
    [picture] = [shape for shape in slide.shapes if not shape.has_text_frame]
    assert picture.height / picture.width == pytest.approx(3, rel=1e-3)
    for shape in slide.shapes:
        assert 0 <= shape.left <= presentation.slide_width - shape.width
        assert 0 <= shape.top <= presentation.slide_height - shape.height


def test_long_answers_are_paginated_without_truncation():
    responses = [" ".join(f"well-read{i}" for i in range(size)) for size in (0, 5, 300, 40)]
    presentation = export_presentation([build_answers_pin(*responses)])
    tables = [
        shape.table for slide in presentation.slides for shape in slide.shapes if shape.has_table
    ]
    rows = [[cell.text for cell in row.cells] for table in tables for row in list(table.rows)[1:]]
    assert len(tables) > 2
    assert " ".join(row[1] for row in rows).split() == " ".join(responses).split()
    assert {row[0] for row in rows} == {"local (layer=14, α=2.5, k=20, norm=31)"}


@pytest.mark.parametrize("character", "\x00\x01\x1b\ud800\udfff\ufffe\uffff", ids=ascii)
def test_xml_forbidden_characters_can_be_pinned_and_exported(character):
    text = f"a{character}z"
    provenance = replace(PROVENANCE, study=text, question=text)
    chart = Chart(text, text, go.Figure(go.Bar(x=[text], y=[1])), [{text: text}])
    pins = [
        Pin.from_chart(chart, provenance),
        Pin.from_answers([Answer(text, text, text, text)], provenance),
    ]
    pins = [replace(pin, note=text) for pin in pins]
    for pin in pins:
        board.add_pin(pin)
    for exported in (pins, board.load_pins()):
        assert render_board(exported).encode().count(b'class="note"') == 2
        assert [slide.shapes.title.text for slide in export_presentation(exported).slides] == [
            "a\ufffdz"
        ] * 2


def test_notes_master_is_listed_in_schema_order():
    presentation = export_presentation([build_figure_pin(), build_answers_pin("Which one?")])
    tags = [child.tag.partition("}")[2] for child in presentation.element]
    assert tags[:4] == ["sldMasterIdLst", "notesMasterIdLst", "sldIdLst", "sldSz"]
    [relationship_id] = presentation.element.xpath("p:notesMasterIdLst/p:notesMasterId/@r:id")
    assert presentation.part.related_part(relationship_id) is presentation.notes_master.part


@pytest.mark.parametrize(
    ("model", "revision", "expected"),
    [
        ("lab/tuned", "r", "lab/tuned"),
        ("/home/private/tuned", "r", "tuned"),
        ("C:\\Users\\private\\tuned", "r", "tuned"),
        ("/home/cats and private/tuned", "r", "tuned"),
        ("/home/private/a and /home/private/b", "r and s", "a and b"),
        ("lab/a and /home/private/b", "r and s", "lab/a and b"),
        ("/home/private/a and lab/b", "r and s", "a and lab/b"),
    ],
)
def test_exports_strip_the_model_path(model, revision, expected):
    board.add_pin(
        replace(build_figure_pin(), provenance=replace(PROVENANCE, model=model, revision=revision))
    )
    [pin] = board.load_pins()
    [slide] = export_presentation([pin]).slides
    assert pin.provenance.model == model
    assert json.loads(pin.build_payload())["provenance"]["model"] == expected
    assert f"model {expected} ·" in render_board([pin])
    assert f"model {expected} ·" in slide.notes_slide.notes_text_frame.text


def test_exports_strip_the_judge_path():
    caption = "Rates. Judged by /home/private/judge-1.5."
    pin = Pin.from_chart(Chart("Rates", caption, go.Figure(), []), PROVENANCE)
    [slide] = export_presentation([pin]).slides
    texts = [shape.text for shape in slide.shapes if shape.has_text_frame]
    for text in (render_board([pin]), " ".join(texts), slide.notes_slide.notes_text_frame.text):
        assert "Rates. Judged by judge-1.5." in text
        assert "/home/private" not in text


@pytest.mark.parametrize("build_pin", [build_figure_pin, lambda: build_answers_pin("A.\nB.")])
def test_note_keeps_its_lines_below_the_slide_body(build_pin):
    note = "First.\n\nThird.\nFourth.\nFifth."
    [slide] = export_presentation([replace(build_pin(), note=note)]).slides
    [note_shape] = [shape for shape in slide.shapes if shape.has_text_frame and shape.text == note]
    [body] = [shape for shape in slide.shapes if not shape.has_text_frame]
    assert note_shape.height.pt >= 5 * 18
    assert body.top + body.height <= note_shape.top


def test_add_pin_skips_an_immediate_repeat():
    for title in "aaba":
        board.add_pin(build_figure_pin(title).replace_view({"ranges": {"xaxis": [0.0, 1.5]}}))
    for _ in range(2):
        board.add_pin(replace(build_answers_pin("Which one?"), title="c"))
    assert load_titles() == "abac"


def test_reasoning_is_a_separate_unlabelled_row():
    answer = Answer("Who?", "none", "Which one?", "generic", reasoning="Two readings.")
    assert [list(row.values()) for row in board.build_answer_rows([answer])] == [
        ["none: reasoning", "Two readings.", ""],
        ["none", "Which one?", "declines or asks vaguely"],
    ]


def test_conversation_is_shortened_in_the_footer_and_whole_in_the_csv_columns():
    conversation = Conversation("Be brief.", "word " * 200, (Message("user", "Hello."),))
    question = "Start " + "x" * 300 + " end?"
    answer = Answer(question, "none", "Yes.", "neither", conversation=conversation)
    board.add_pin(Pin.from_answers([answer], replace(PROVENANCE, question=question)))
    [pin] = board.load_pins()
    columns, footer = pin.provenance.to_dict(), str(pin.provenance)
    assert (columns["question"], columns["context"]) == (question, conversation.context)
    assert json.loads(columns["messages"]) == [{"role": "user", "content": "Hello."}]
    assert len(footer) < 500
    assert all(part in footer for part in ("Start", "end?", "system Be brief.", "user: Hello."))


def test_board_without_conversation_or_reasoning_fields_opens():
    source = {"model": "m", "revision": "r", "study": "s", "layer": 1, "span": "prompt", "seed": 0}
    answer = {"question": "Who?", "method": "none", "response": "Nina.", "label": "neither"}
    pin = {"title": "Who?", "caption": "", "provenance": source, "answers": [answer], "id": "1"}
    board.get_board_path().write_text(json.dumps([pin]))
    [loaded] = board.load_pins()
    assert (loaded.provenance.to_dict(), loaded.answers) == (source, [Answer(**answer)])
