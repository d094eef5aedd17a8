"""Datasets, samples and files, merged into one validated set of questions for a fit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from topoviz.data.columns import describe_columns
from topoviz.data.datasets import DATASETS, load_dataset
from topoviz.data.files import read_question_rows
from topoviz.data.question import CLEAR_SUBTYPE, Question
from topoviz.data.splits import (
    SPLITS,
    assign_splits,
    find_linked_groups,
    get_duplicate_key,
    permute_splits,
    sample_balanced,
)
from topoviz.errors import Remedy, TopovizError

MIN_PER_CLASS = 10
_CLASS_NAMES = {True: "ill-posed", False: "clear"}


def load_questions(
    sources: Sequence[str | Path], columns: Mapping[str, str] | None = None, seed: int = 0
) -> list[Question]:
    """Load labelled questions, with splits, from dataset names, `name:N` samples and files.

    A question that an earlier source contains is excluded with its pair, which could
    otherwise leak it into another split. `columns` applies to the files, as in `read_questions`.
    Every `seed` gives the same questions, in other splits unless a file's column sets them.
    """
    questions = merge_sources(sources, columns, seed)
    _check_classes(questions, ", ".join(Path(source).name for source in sources))
    return questions


def merge_sources(
    sources: Sequence[str | Path], columns: Mapping[str, str] | None = None, seed: int = 0
) -> list[Question]:
    """Like `load_questions`, but without requiring both classes in every split."""
    questions: list[Question] = []
    allowed_splits: dict[str, tuple[str, ...]] = {}  # by `Question.id`, where a file sets the split
    for source in sources:
        name, colon, size = str(source).partition(":")
        if name in DATASETS and not isinstance(source, Path):
            sample_size = _parse_sample_size(name, size) if colon else None
            new_questions = _exclude_overlap(load_dataset(name), questions)
            questions += (
                sample_balanced(new_questions, sample_size) if sample_size else new_questions
            )
        else:
            file_questions = _read_labelled_questions(Path(source), columns)
            new_questions = _exclude_overlap(file_questions, questions)
            allowed_splits |= _find_allowed_splits(new_questions, file_questions)
            questions += _assign_file_splits(new_questions)
    if seed:
        allowed = [allowed_splits.get(question.id, SPLITS) for question in questions]
        questions = permute_splits(questions, allowed, seed)
    return questions


def _parse_sample_size(name: str, size: str) -> int:
    if not size.isdecimal() or not int(size):
        raise TopovizError(
            f"{name}:{size} has an invalid sample size. Give a positive integer, as in {name}:400."
        )
    return int(size)


def _exclude_overlap(questions: list[Question], loaded: Sequence[Question]) -> list[Question]:
    """Drop each group that duplicates a `loaded` question.

    A group that repeats only a text, with another conversation, moves to that text's split. It
    is dropped if its texts are in several splits.
    """
    loaded_keys = {get_duplicate_key(q.text, q.conversation) for q in loaded}
    splits_by_text = {get_duplicate_key(q.text): q.split for q in loaded}
    kept: dict[int, Question] = {}
    for group in find_linked_groups(questions):
        members = {index: questions[index] for index in group}
        keys = (get_duplicate_key(q.text, q.conversation) for q in members.values())
        splits = {splits_by_text.get(get_duplicate_key(q.text), "") for q in members.values()}
        splits.discard("")
        if loaded_keys.isdisjoint(keys) and len(splits) <= 1:
            split = next(iter(splits), "")
            kept |= {index: replace(q, split=split or q.split) for index, q in members.items()}
    return [kept[index] for index in sorted(kept)]


def _read_labelled_questions(path: Path, columns: Mapping[str, str] | None) -> list[Question]:
    if not path.exists():
        raise TopovizError(f"{path} is neither a file nor a dataset ({', '.join(DATASETS)}).")
    question_rows = read_question_rows(path, columns)
    if all(question.ill_posed is None for _, question in question_rows):
        raise TopovizError(
            f"{path.name}: no labels. Fitting needs a column 'ill_posed' of 1 or 0. "
            f"{describe_columns(question_rows[0][0])} {Remedy.CHOOSE_COLUMN.format('ill_posed')}."
        )
    numbered_questions = [(row.number, question) for row, question in question_rows]
    _check_labels(path, numbered_questions)
    _check_splits(path, numbered_questions)
    spellings = {CLEAR_SUBTYPE: CLEAR_SUBTYPE}  # "When" and "when" are one subtype
    questions = []
    for _, question in numbered_questions:
        subtype = spellings.setdefault(question.subtype.casefold(), question.subtype)
        if subtype in ("", CLEAR_SUBTYPE):
            subtype = "ambiguous" if question.ill_posed else CLEAR_SUBTYPE
        pair = question.pair and f"{question.source}-{question.pair}"
        questions.append(replace(question, subtype=subtype, pair=pair))
    return questions


def _lacks_only_validation(questions: Sequence[Question]) -> bool:
    return {question.split for question in questions} == {"train", "test"}


def _find_allowed_splits(
    kept: Sequence[Question], file_questions: Sequence[Question]
) -> dict[str, tuple[str, ...]]:
    """Map the ID of each `kept` question whose row sets a split to the splits that it may be in."""
    preassigned = {question.id for question in file_questions if question.split}
    training = ("train", "validation") if _lacks_only_validation(kept) else ("train",)
    return {
        q.id: training if q.split == "train" else (q.split,) for q in kept if q.id in preassigned
    }


def _assign_file_splits(questions: list[Question]) -> list[Question]:
    if not _lacks_only_validation(questions):
        return assign_splits(questions)
    # As for the benchmarks, validation data comes from the training part.
    unassigned = [replace(q, split="") if q.split == "train" else q for q in questions]
    return assign_splits(unassigned, validation_fraction=0.2, test_fraction=0)


def _check_labels(path: Path, numbered_questions: Sequence[tuple[int, Question]]) -> None:
    first_occurrences: dict[str, tuple[int, Question]] = {}
    for row_number, question in numbered_questions:
        if question.ill_posed is None:
            raise TopovizError(
                f"{path.name}, row {row_number}: no label. Add one or remove the row."
            )
        earlier_number, earlier = first_occurrences.setdefault(
            get_duplicate_key(question.text, question.conversation), (row_number, question)
        )
        if earlier.ill_posed != question.ill_posed:
            raise TopovizError(
                f"{path.name}, row {row_number}: contradictory duplicate. Row {earlier_number} has "
                "the same question with the opposite label. Correct or remove one."
            )


def _check_splits(path: Path, numbered_questions: Sequence[tuple[int, Question]]) -> None:
    for group in find_linked_groups([question for _, question in numbered_questions]):
        row_numbers = {
            q.split: row_number
            for row_number, q in (numbered_questions[index] for index in group)
            if q.split
        }
        if len(row_numbers) > 1:
            (split, row_number), (other_split, other_number), *_ = row_numbers.items()
            raise TopovizError(
                f"{path.name}, row {other_number}: in {other_split}, but its pair or the same text "
                f"in row {row_number} is in {split}. Put them in one split."
            )


def _check_classes(questions: Sequence[Question], source_names: str) -> None:
    if not questions:
        raise TopovizError("There are no questions to fit. Give a dataset or a file.")
    counts = Counter(question.ill_posed for question in questions)
    for label, name in _CLASS_NAMES.items():
        if counts[label] < MIN_PER_CLASS:
            cause = "too few examples" if counts[label] else "one class only"
            raise TopovizError(
                f"{source_names}: {cause}, with {counts[label]} {name} questions. "
                f"Fitting needs at least {MIN_PER_CLASS} ill-posed and {MIN_PER_CLASS} clear ones."
            )
    populated_strata = {(question.split, question.ill_posed) for question in questions}
    for split in SPLITS:
        for label, name in _CLASS_NAMES.items():
            if (split, label) not in populated_strata:
                raise TopovizError(
                    f"{source_names}: the {split} split has no {name} questions. Add more distinct "
                    "questions, or check the 'split' and 'pair' columns."
                )
