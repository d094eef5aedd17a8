"""Export the board as a PowerPoint presentation, with each pin's note as speaker notes."""

from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from textwrap import wrap
from typing import NamedTuple

import pptx
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml.ns import qn
from pptx.oxml.xmlchemy import OxmlElement
from pptx.presentation import Presentation
from pptx.shapes.autoshape import Shape
from pptx.slide import Slide
from pptx.text.text import TextFrame
from pptx.util import Emu, Inches, Pt

from topoviz.figures.sanitize import replace_xml_forbidden, strip_judge_path
from topoviz.reporting.board import Pin, build_answer_rows

SLIDE_WIDTH, SLIDE_HEIGHT, MARGIN = 40 / 3, 7.5, 0.5  # inches
CONTENT_WIDTH = SLIDE_WIDTH - 2 * MARGIN
COLUMN_WIDTHS = METHOD_WIDTH, ANSWER_WIDTH, LABEL_WIDTH = 2.5, 8.0, CONTENT_WIDTH - 10.5
IMAGE_SIZE = 1180, 450  # pixels, in the aspect ratio of the body
BODY_TOP, FOOTER_TOP = 1.65, 7.0  # inches
MIN_NOTE_HEIGHT, MAX_NOTE_HEIGHT = 0.6, 1.85  # inches
NOTE_FONT_SIZES = 18, 15, 12  # points
TABLE_FONT_SIZE = 16  # points
TABLE_LINE_HEIGHT = 0.31  # inches, with a share of the header row and the cell margins
LINE_SPACING = 1.2  # times the font size
TITLE_ONLY_LAYOUT = 5  # an index into the default template's layouts
TEXT_COLOR, MUTED_COLOR, STRIPE_COLOR, BACKGROUND_COLOR = map(
    RGBColor.from_string, ("1A1A1A", "555555", "F1F3F5", "FFFFFF")
)


class Box(NamedTuple):
    left: Inches
    top: Inches
    width: Inches
    height: Inches


def build_full_width_box(top: float, height: float) -> Box:
    return Box(Inches(MARGIN), Inches(top), Inches(CONTENT_WIDTH), Inches(height))


TITLE_BOX = build_full_width_box(0.3, 0.7)
CAPTION_BOX = build_full_width_box(1.0, 0.6)
FOOTER_BOX = build_full_width_box(FOOTER_TOP, 0.4)


def build_content_boxes(note: str) -> tuple[Box, Box]:
    """Divide the height between the caption and the footer into the body and the note's box."""
    font_size = NOTE_FONT_SIZES[0]
    text_height = len(wrap_text(note, CONTENT_WIDTH, font_size)) * LINE_SPACING * font_size / 72
    note_height = min(max(text_height + 0.02, MIN_NOTE_HEIGHT), MAX_NOTE_HEIGHT)
    note_top = FOOTER_TOP - note_height
    body_box = build_full_width_box(BODY_TOP, note_top - 0.05 - BODY_TOP)
    return body_box, build_full_width_box(note_top, note_height)


def build_presentation(pins: Sequence[Pin], pictures: Mapping[str, bytes]) -> bytes:
    """Encode `pins` as a .pptx file. `pictures` maps each figure pin's id to a PNG.

    The user's browser renders the PNGs, so the server needs no browser and slides match the page.
    """
    presentation = pptx.Presentation()
    presentation.slide_width, presentation.slide_height = Inches(SLIDE_WIDTH), Inches(SLIDE_HEIGHT)
    presentation.element.sldSz.attrib.pop("type")  # the default template declares 4:3
    properties = presentation.core_properties
    properties.title, properties.last_modified_by, properties.comments = "topoviz board", "", ""
    for pin in pins:
        body_box, note_box = build_content_boxes(pin.note)
        if pin.chart:
            add_picture(add_slide(presentation, pin, note_box), body_box, pin, pictures[pin.id])
        max_lines = int(body_box.height.inches / TABLE_LINE_HEIGHT)
        for rows in paginate_rows(build_answer_rows(pin.answers), max_lines):
            add_table(add_slide(presentation, pin, note_box), body_box, rows)
    register_notes_master(presentation)
    presentation.save(buffer := BytesIO())
    return buffer.getvalue()


def register_notes_master(presentation: Presentation) -> None:
    """Add `p:notesMasterIdLst`, which python-pptx omits and Keynote requires for notes."""
    master = presentation.notes_master.part
    entry = OxmlElement("p:notesMasterId")
    entry.set(qn("r:id"), presentation.part.relate_to(master, RELATIONSHIP_TYPE.NOTES_MASTER))
    id_list = OxmlElement("p:notesMasterIdLst")
    id_list.append(entry)
    # The schema requires it directly after the slide masters.
    presentation.element.get_or_add_sldMasterIdLst().addnext(id_list)


def add_slide(presentation: Presentation, pin: Pin, note_box: Box) -> Slide:
    """Add a slide with the title, caption, note and provenance of `pin`, and an empty body."""
    slide = presentation.slides.add_slide(presentation.slide_layouts[TITLE_ONLY_LAYOUT])
    title, caption = slide.shapes.title, strip_judge_path(pin.caption)
    speaker_notes = slide.notes_slide.notes_text_frame
    assert title is not None and speaker_notes is not None  # the default template has both
    title.left, title.top, title.width, title.height = TITLE_BOX
    fit_text(title, " ".join(pin.title.split()), (28, 22, 18), TEXT_COLOR, is_bold=True)
    for box, text, font_sizes, color in (
        (CAPTION_BOX, caption, (16, 14, 12), MUTED_COLOR),
        (note_box, pin.note, NOTE_FONT_SIZES, TEXT_COLOR),
        (FOOTER_BOX, " ".join(str(pin.provenance).split()), (10, 8), MUTED_COLOR),
    ):
        if text:
            fit_text(slide.shapes.add_textbox(*box), text, font_sizes, color)
    # The slide may truncate any of these, so the speaker notes repeat them in full.
    paragraphs = filter(None, (pin.note, pin.title, caption, str(pin.provenance)))
    speaker_notes.text = replace_xml_forbidden("\n\n".join(paragraphs))
    return slide


def wrap_text(text: str, width_inches: float, font_size: int) -> list[str]:
    """Estimate the line breaks of `text` conservatively, since the viewer's fonts are unknown."""
    has_wide_characters = any(ord(character) >= 0x2E80 for character in text)  # CJK and emoji
    character_width = font_size * (1.0 if has_wide_characters else 0.55)
    line_length = int((width_inches - 0.2) * 72 / character_width)
    return [
        line
        for paragraph in normalize_whitespace(text).split("\n")
        for line in wrap(paragraph, line_length, break_on_hyphens=False) or [""]
    ]


def normalize_whitespace(text: str) -> str:
    """Collapse the whitespace within each line of `text`, and keep its line breaks."""
    return "\n".join(" ".join(line.split()) for line in text.strip().splitlines())


def fit_text(
    shape: Shape, text: str, font_sizes: Sequence[int], color: RGBColor, is_bold: bool = False
) -> None:
    """Set `text` at the first of `font_sizes` that fits `shape`, or truncate it at the last."""
    for font_size in font_sizes:
        lines = wrap_text(text, shape.width.inches, font_size)
        max_lines = int(shape.height.pt / (LINE_SPACING * font_size))
        if len(lines) <= max_lines:
            text = normalize_whitespace(text)
            break
    else:
        text = "\n".join(lines[:max_lines])[:-2] + " …"
    frame = shape.text_frame
    frame.word_wrap, frame.auto_size = True, MSO_AUTO_SIZE.NONE
    frame.margin_top = frame.margin_bottom = Emu(0)
    set_text(frame, text, font_size, color, is_bold)


def set_text(frame: TextFrame, text: str, font_size: int, color: RGBColor, is_bold: bool) -> None:
    frame.text = replace_xml_forbidden(text)
    for paragraph in frame.paragraphs:
        paragraph.alignment = PP_ALIGN.LEFT
        if not paragraph.runs:  # an empty line would otherwise have the default 18 points
            paragraph.add_run()
        for run in paragraph.runs:
            run.font.size, run.font.bold, run.font.color.rgb = Pt(font_size), is_bold, color


def add_picture(slide: Slide, body_box: Box, pin: Pin, png: bytes) -> None:
    """Scale `png` to fit the slide's body, and centre it horizontally."""
    left, top, width, height = body_box
    picture = slide.shapes.add_picture(BytesIO(png), left, top)
    scale = min(width / picture.width, height / picture.height)
    picture.width = Emu(int(scale * picture.width))
    picture.height = Emu(int(scale * picture.height))
    picture.left = Emu(left + (width - picture.width) // 2)
    picture.name = replace_xml_forbidden(pin.title)


def paginate_rows(rows: Sequence[Mapping[str, str]], max_lines: int) -> Iterator[list[list[str]]]:
    """Yield one table per slide, each with a header row. A long answer spans several slides."""
    page: list[list[str]] = []
    page_height = 0.0  # in lines
    for row in rows:
        method, answer, label = row.values()
        answer_lines = wrap_text(answer, ANSWER_WIDTH, TABLE_FONT_SIZE)
        method_lines = wrap_text(method, METHOD_WIDTH, TABLE_FONT_SIZE)
        for start in range(0, len(answer_lines), max_lines):
            chunk = answer_lines[start : start + max_lines]
            text = "\n".join(chunk) if len(answer_lines) > max_lines else answer
            row_height = max(len(chunk), len(method_lines)) + 0.4
            if page and page_height + row_height > max_lines + 1:
                yield [list(row), *page]
                page, page_height = [], 0.0
            page.append([normalize_whitespace(cell) for cell in (method, text, label)])
            page_height += row_height
    if page:
        yield [list(rows[0]), *page]


def add_table(slide: Slide, body_box: Box, rows: Sequence[Sequence[str]]) -> None:
    """Add a striped table to the slide's body. `rows[0]` is the header."""
    left, top, width, _ = body_box
    min_height = Inches(0.38 * len(rows))  # the viewer expands each row to fit its text
    frame = slide.shapes.add_table(len(rows), len(COLUMN_WIDTHS), left, top, width, min_height)
    table = frame.table
    for column_index, column_width in enumerate(COLUMN_WIDTHS):
        table.columns[column_index].width = Inches(column_width)
    for row_index, texts in enumerate(rows):
        for cell, text in zip(table.rows[row_index].cells, texts, strict=True):
            cell.vertical_anchor = MSO_ANCHOR.TOP
            cell.fill.solid()
            cell.fill.fore_color.rgb = STRIPE_COLOR if row_index % 2 else BACKGROUND_COLOR
            set_text(cell.text_frame, text, TABLE_FONT_SIZE, TEXT_COLOR, is_bold=row_index == 0)
