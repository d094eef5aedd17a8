"""Fixtures shared by the figure tests."""

import pytest


@pytest.fixture
def example(tiny_study):
    return tiny_study.contents.examples[0]


@pytest.fixture
def find_trace():
    """find_trace(chart, prefix) returns the first trace whose name starts with `prefix`."""
    return lambda chart, prefix: next(
        trace for trace in chart.figure.data if (trace.name or "").startswith(prefix)
    )
