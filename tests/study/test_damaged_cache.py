"""Damaged cache entries are computed again, and an unwritable cache stops only a fit."""

from itertools import cycle

import numpy as np
import pytest

import topoviz
from topoviz import TopovizError
from topoviz.steering.judge import load_judge
from topoviz.study.fitting import learned

CORRUPTIONS = (
    lambda data: b"",
    lambda data: data[:-1],
    lambda data: b"garbage \xff" * 9,
    lambda data: data[: len(data) // 2] + b"\0" * (len(data) - len(data) // 2),
)


def test_a_fit_recomputes_damaged_entries(tiny_model, question_file, tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    monkeypatch.setattr("topoviz.steering.learned.MAX_TRAINING_EXAMPLES", 16)
    expected = topoviz.fit_study(question_file, tiny_model(), induce=True).contents
    for directory in ("features", "answers", "edits"):
        paths = [path for path in sorted((tmp_path / directory).rglob("*")) if path.is_file()]
        assert paths
        for path, corrupt in zip(paths[:40], cycle(CORRUPTIONS)):
            path.write_bytes(corrupt(path.read_bytes()))
    actual = topoviz.fit_study(question_file, tiny_model(), induce=True).contents
    np.testing.assert_allclose(actual.descriptors, expected.descriptors, rtol=1e-2)
    np.testing.assert_allclose(actual.steering.norms, expected.steering.norms, rtol=1e-3)
    for answer, expected_answer in zip(
        actual.example_answers, expected.example_answers, strict=True
    ):
        assert answer.method != "none" or answer.response == expected_answer.response

    [path] = (tmp_path / "edits").iterdir()
    assert learned.read_cached_intervention(path)
    data = path.read_bytes()
    for corrupt in CORRUPTIONS:
        path.write_bytes(corrupt(data))
        assert learned.read_cached_intervention(path) is None


def test_an_unwritable_cache_stops_only_a_fit(
    tiny_study, tiny_model, question_file, tmp_path, monkeypatch
):
    expected = tiny_study.steer("Who won?", max_new_tokens=2)
    (tmp_path / "file").touch()  # even root cannot create a directory under a file
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path / "file" / "cache"))
    assert tiny_study.steer("Who won?", max_new_tokens=2) == expected
    assert load_judge(tiny_model()).label("q", "r") == ["unparsable"]
    with pytest.raises(TopovizError, match="TOPOVIZ_CACHE"):
        topoviz.fit_study(question_file, tiny_model())
