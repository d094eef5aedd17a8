"""Colours of subtypes and steering methods."""

from scipy.spatial.distance import pdist

from topoviz.figures.theme import BLUE, SUBTYPE_COLOURS, assign_subtype_colours


def test_custom_subtypes_get_unused_colours():
    colours = assign_subtype_colours(["none", "polysemy", "mine", "yours"])
    assert colours["none"] == BLUE
    assert len(set(colours.values())) == 4


def test_built_in_subtypes_have_distant_colours():
    assert {"false premise", "missing data"} <= SUBTYPE_COLOURS.keys()
    channels = [list(bytes.fromhex(colour[1:])) for colour in SUBTYPE_COLOURS.values()]
    assert pdist(channels).min() > 45
