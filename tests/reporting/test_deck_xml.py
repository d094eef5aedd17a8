"""The deck's package against ECMA-376, which PowerPoint and Keynote enforce on opening a file."""

import posixpath
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

import plotly.graph_objects as go
import pytest
from PIL import Image

from topoviz.figures.chart import Chart, Provenance
from topoviz.reporting.board import Pin
from topoviz.reporting.deck import build_presentation
from topoviz.study import Answer

RELATIONSHIP_NAMESPACE = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
CONTENT_TYPE_SUFFIXES = {
    "officeDocument": "presentationml.presentation.main+xml",
    "slide": "presentationml.slide+xml",
    "slideLayout": "presentationml.slideLayout+xml",
    "slideMaster": "presentationml.slideMaster+xml",
    "notesSlide": "presentationml.notesSlide+xml",
    "notesMaster": "presentationml.notesMaster+xml",
    "theme": "officedocument.theme+xml",
    "image": "image/png",
}
REQUIRED_RELATIONSHIPS = {
    "presentation": {"slideMaster", "notesMaster", "theme", "slide"},
    "sld": {"slideLayout", "notesSlide"},
    "notes": {"notesMaster", "slide"},
    "sldLayout": {"slideMaster"},
    "sldMaster": {"slideLayout", "theme"},
    "notesMaster": {"theme"},
}
# The schema's sequence of children. A name that ends in "!" is required.
CHILD_SEQUENCES = {
    "presentation": "sldMasterIdLst! notesMasterIdLst! sldIdLst! sldSz! notesSz! "
    "defaultTextStyle extLst",
    "sld": "cSld! clrMapOvr",
    "sp": "nvSpPr! spPr! style txBody",
    "pic": "nvPicPr! blipFill! spPr!",
    "graphicFrame": "nvGraphicFramePr! xfrm! graphic!",
    "txBody": "bodyPr! lstStyle p!",
    "r": "rPr t!",
    "tbl": "tblPr tblGrid! tr",
    "tc": "txBody tcPr",
}


def get_local_name(element):
    return element.tag.rpartition("}")[2]


@pytest.fixture(scope="module")
def parts():
    provenance = Provenance("a-model", "a-revision", "a-study", 1, "question", 7)
    answer = Answer("Who <won>?", "local", "One.\n\nTwo & three.", "generic", reasoning="So.")
    pins = [
        Pin.from_chart(Chart("Bars", "A caption.", go.Figure(), []), provenance),
        Pin.from_answers([answer, replace(answer, response="")], provenance),
    ]
    pins = [replace(pin, note="First\n\nThird") for pin in pins]
    Image.new("RGB", (30, 20)).save(png := BytesIO(), "PNG")
    with ZipFile(BytesIO(build_presentation(pins, {pins[0].id: png.getvalue()}))) as archive:
        names = archive.namelist()
        assert len({name.lower() for name in names}) == len(names)
        return {f"/{name}": archive.read(name) for name in names}


@pytest.fixture(scope="module")
def roots(parts):
    names = [name for name in parts if name.endswith((".xml", ".rels"))]
    return {name: ElementTree.fromstring(parts[name]) for name in names}


def read_relationships(roots, part_name):
    """Map each relationship id of `part_name` to its type and its target's part name."""
    directory, file_name = posixpath.split(part_name)
    entries = roots.get(posixpath.join(directory, "_rels", f"{file_name}.rels"), [])
    relationships = {
        entry.get("Id"): (
            posixpath.basename(entry.get("Type")),
            posixpath.normpath(posixpath.join(directory, entry.get("Target"))),
        )
        for entry in entries
    }
    assert len(relationships) == len(entries)
    return relationships


def test_every_part_is_a_relationship_target_with_the_matching_content_type(parts, roots):
    declarations = {
        entry.get("PartName") or entry.get("Extension"): entry.get("ContentType")
        for entry in roots["/[Content_Types].xml"]
    }
    targets = set()
    for source in ("/", *parts):
        for relationship_type, target in read_relationships(roots, source).values():
            content_type = declarations.get(target) or declarations[target.rpartition(".")[2]]
            assert content_type.endswith(CONTENT_TYPE_SUFFIXES.get(relationship_type, ""))
            targets.add(target)
    assert targets == {name for name in parts if not name.endswith((".rels", "].xml"))}
    assert {name for name in declarations if name.startswith("/")} <= targets


def test_every_reference_resolves_and_required_relationships_exist(roots):
    for name, root in roots.items():
        relationships = read_relationships(roots, name)
        types = {relationship_type for relationship_type, _ in relationships.values()}
        assert REQUIRED_RELATIONSHIPS.get(get_local_name(root), set()) <= types, name
        for element in root.iter():
            for attribute, value in element.items():
                assert not attribute.startswith(RELATIONSHIP_NAMESPACE) or value in relationships


def test_ids_are_unique_and_in_range(roots):
    def collect_ids(root, *names):
        return [int(node.get("id")) for node in root.iter() if get_local_name(node) in names]

    slide_ids = collect_ids(roots["/ppt/presentation.xml"], "sldId")
    assert len(set(slide_ids)) == len(slide_ids) == 2
    assert all(256 <= slide_id < 2**31 for slide_id in slide_ids)
    master_ids = [
        id_ for root in roots.values() for id_ in collect_ids(root, "sldMasterId", "sldLayoutId")
    ]
    assert len(set(master_ids)) == len(master_ids) and min(master_ids) >= 2**31
    for name, root in roots.items():
        shape_ids = collect_ids(root, "cNvPr")
        assert len(set(shape_ids)) == len(shape_ids), name


def test_children_follow_the_schema_order(roots):
    checked_names = set()
    for element in (element for root in roots.values() for element in root.iter()):
        if sequence := CHILD_SEQUENCES.get(get_local_name(element), "").split():
            order = [name.rstrip("!") for name in sequence]
            children = [get_local_name(child) for child in element]
            assert children == sorted(children, key=order.index)
            assert {name[:-1] for name in sequence if name.endswith("!")} <= set(children)
            checked_names.add(get_local_name(element))
    assert checked_names == CHILD_SEQUENCES.keys()


def test_slide_size_type_does_not_contradict_its_dimensions(roots):
    size = roots["/ppt/presentation.xml"].find("{*}sldSz")
    assert int(size.get("cx")) / int(size.get("cy")) == pytest.approx(16 / 9)
    assert size.get("type", "custom") == "custom"
