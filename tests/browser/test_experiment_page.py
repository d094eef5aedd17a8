"""A vector is made from prompts, downloaded and uploaded again, in a real browser."""

import numpy as np
import pytest

from topoviz import Experiment, InterventionSpec
from topoviz.steering.vector_files import read_vector_file

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


def test_prompt_vector_is_exported_and_imported(open_page, download_file, tiny_study):
    page = open_page("steering", steering="Experiment", source="Your prompts", tokens="6")
    for label, text in ("Steer towards", "Which one?\nWhen?"), ("Steer away from", "It is Spain."):
        page.get_by_label(label).fill(text)
        page.get_by_label(label).blur()
    expect(page.get_by_role("button", name="Relabel")).to_have_count(2)
    page.get_by_role("button", name="Export vector").click()
    path = download_file(page, "vector.gguf")
    spec = InterventionSpec(positive=["Which one?", "When?"], negative=["It is Spain."])
    expected = Experiment(tiny_study).plan(None, spec)[0].intervention
    actual = read_vector_file(path)
    assert actual.layers == expected.layers
    np.testing.assert_allclose(actual.vectors, expected.alpha * expected.vectors, atol=1e-3)

    page.keyboard.press("Escape")
    page.get_by_text("Vector file").click()
    page.locator("input[type=file]").set_input_files(path)
    expect(page.get_by_text(f"α 1 · norm {actual.norm:.3g}")).to_be_visible()
