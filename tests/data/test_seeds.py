"""A seed reassigns the splits of the same questions."""

from collections import Counter
from dataclasses import replace

import pytest

from topoviz.data import load_questions, to_csv


def test_a_seed_keeps_questions_sizes_and_pairs_but_moves_splits():
    original, *resampled = (load_questions(["starter:400"], seed=seed) for seed in range(3))
    for questions in resampled:
        assert [replace(q, split="") for q in questions] == [replace(q, split="") for q in original]
        sizes = [Counter((q.split, q.subtype) for q in qs) for qs in (questions, original)]
        assert sizes[0] == sizes[1]
        assert len({(q.pair, q.split) for q in questions}) == len({q.pair for q in questions})
    first, *others = ({q.text for q in qs if q.split == "test"} for qs in (original, *resampled))
    assert others[0] != others[1]
    assert all(len(first & texts) < len(first) / 2 for texts in others)


@pytest.mark.parametrize(
    "splits", [("train", "test"), ("train", "validation", "test"), ("test", "", "")]
)
def test_a_split_column_wins_over_the_seed(splits, tmp_path):
    rows = [
        {"question": f"Q {i}?", "ill_posed": i // 60, "split": splits[i % len(splits)]}
        for i in range(120)
    ]
    (path := tmp_path / "mine.csv").write_bytes(to_csv(rows))
    original, resampled = (load_questions([path], seed=seed) for seed in (0, 1))
    assert (original == resampled) == ("validation" in splits)
    for row, question in zip(rows, resampled, strict=True):
        is_validation_part = "validation" not in splits and row["split"] == "train"
        assert row["split"] in ("", "train" if is_validation_part else question.split)
        assert not (is_validation_part and question.split == "test")


def test_a_text_in_two_files_stays_in_one_split(tmp_path):
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for path in paths:
        rows = [
            {"question": f"Q {i}?", "ill_posed": i % 2, "context": path.stem} for i in range(60)
        ]
        path.write_bytes(to_csv(rows))
    questions = load_questions(paths, seed=1)
    assert (len(questions), len({(q.text, q.split) for q in questions})) == (120, 60)
