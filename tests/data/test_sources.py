from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topoviz.data import CLEAR_SUBTYPE, SPLITS, Question, get_duplicate_key, load_questions
from topoviz.data.splits import assign_splits
from topoviz.errors import TopovizError

HEADER = "question,ill_posed,pair,split,subtype"


def build_pair_rows(pair_count: int, start: int = 0, split: str = "") -> list[str]:
    numbers = range(start, start + pair_count)
    return [f"{row},{n},{split}" for n in numbers for row in (f"Vague {n}?,1", f"Clear {n}?,0")]


def write_question_file(path: Path, rows: list[str]) -> str:
    path.write_text("\n".join([HEADER, *rows]))
    return str(path)


def test_file_questions_get_source_splits_and_default_subtypes(tmp_path: Path) -> None:
    questions = load_questions([write_question_file(tmp_path / "lab.csv", build_pair_rows(50))])
    assert Counter(q.split for q in questions) == {"train": 64, "validation": 16, "test": 20}
    assert {(q.source, q.subtype) for q in questions} == {
        ("lab", "ambiguous"),
        ("lab", CLEAR_SUBTYPE),
    }


def test_minimum_size_file_fills_every_split_despite_unique_subtypes(tmp_path: Path) -> None:
    rows = [f"Question {n}?,{n % 2},,,Kind {n}" for n in range(20)]
    questions = load_questions([write_question_file(tmp_path / "lab.csv", rows)])
    assert len({(q.split, q.ill_posed) for q in questions}) == 6


def test_subtypes_are_case_insensitive(tmp_path: Path) -> None:
    rows = ["A?,1,,,Time", "B?,1,,,TIME", "C?,0,,,None", *build_pair_rows(10)]
    questions = load_questions([write_question_file(tmp_path / "lab.csv", rows)])
    assert [q.subtype for q in questions[:3]] == ["Time", "Time", CLEAR_SUBTYPE]


def test_preassigned_test_split_is_kept_and_validation_comes_from_train(tmp_path: Path) -> None:
    rows = build_pair_rows(5, split="Test") + build_pair_rows(10, start=5, split="train")
    questions = load_questions([write_question_file(tmp_path / "lab.csv", rows)])
    assert {q.split for q in questions[:10]} == {"test"}
    assert Counter(q.split for q in questions[10:]) == {"train": 16, "validation": 4}


def test_later_source_excludes_duplicates_and_their_pairs(tmp_path: Path) -> None:
    first_path = write_question_file(tmp_path / "a.csv", build_pair_rows(10))
    second_path = write_question_file(
        tmp_path / "b.csv", ["VAGUE  3,1,x", "Its partner?,0,x", "New?,1,3"]
    )
    questions = load_questions([first_path, second_path])
    assert [q.text for q in questions if q.source == "b"] == ["New?"]
    assert questions[-1].pair not in {q.pair for q in questions[:-1]}


def test_file_source_name_differs_from_dataset_name(tmp_path: Path) -> None:
    assert (
        load_questions([write_question_file(tmp_path / "clamber.csv", build_pair_rows(10))])[
            0
        ].source
        == "clamber.csv"
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["A?", "B?"], "no labels"),
        (["A?,1", "B?"], "row 3: no label"),
        (["Who won?,1", "B?,0", "who  won,0"], "row 4: contradictory duplicate. Row 2"),
        (build_pair_rows(20)[::2], "one class only, with 0 clear"),
        (build_pair_rows(9), "too few examples, with 9 ill-posed"),
        (["A?,1,p,train", "B?,0,p,test"], "row 3: in test, .* row 2 is in train"),
        (build_pair_rows(10, split="train"), "validation split has no ill-posed"),
    ],
)
def test_load_questions_rejects_invalid_labels_and_splits(
    tmp_path: Path, rows: list[str], message: str
) -> None:
    with pytest.raises(TopovizError, match=message):
        load_questions([write_question_file(tmp_path / "lab.csv", rows)])


@pytest.mark.parametrize(
    ("source", "message"),
    [("clambr", "neither a file nor a dataset"), ("starter:x", "invalid sample size")],
)
def test_load_questions_rejects_invalid_source(source: str, message: str) -> None:
    with pytest.raises(TopovizError, match=message):
        load_questions([source])


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(
        st.builds(
            Question,
            text=st.text("abAB ?", max_size=4).map("q{}".format),
            ill_posed=st.booleans(),
            pair=st.text("xyz", max_size=2),
        ),
        max_size=60,
    )
)
def test_splits_keep_linked_groups_and_ignore_input_order(questions: list[Question]) -> None:
    assigned = assign_splits(questions)
    assert [q.text for q in assigned] == [q.text for q in questions]
    assert {q.split for q in assigned} <= set(SPLITS)
    assert assign_splits(questions[::-1]) == assigned[::-1]
    for link_keys in [get_duplicate_key(q.text) for q in assigned], [q.pair for q in assigned]:
        assignments = {(key, q.split) for key, q in zip(link_keys, assigned, strict=True) if key}
        assert len(assignments) == len(set(link_keys) - {""})


def write_context_file(path, rows):
    path.write_text("\n".join(["question,context,ill_posed", *rows]))
    return path


def test_question_with_two_contexts_is_two_questions_in_one_split(tmp_path):
    rows = [f"Who is {n}?,Passage {label}.,{label}" for n in range(20) for label in (0, 1)]
    questions = load_questions([write_context_file(tmp_path / "lab.csv", rows)])
    assert len(questions) == 40
    assert len({(q.text, q.split) for q in questions}) == 20
    with pytest.raises(TopovizError, match="row 42: contradictory duplicate"):
        load_questions([write_context_file(tmp_path / "lab.csv", [*rows, "who is 3,PASSAGE 0.,1"])])


def test_later_source_keeps_new_context_in_split_of_its_text(tmp_path):
    rows = [f"Who is {n}?,First passage.,{n % 2}" for n in range(40)]
    later_rows = [f"Who is {n}?,Second passage.,1" for n in range(1, 40)]
    questions = load_questions(
        [
            write_context_file(tmp_path / "a.csv", rows),
            write_context_file(tmp_path / "b.csv", [rows[0], *later_rows]),
        ]
    )
    assert Counter(q.source for q in questions) == {"a": 40, "b": 39}
    assert len({(q.text, q.split) for q in questions}) == 40
