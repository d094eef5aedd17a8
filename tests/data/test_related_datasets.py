"""Readers of the related datasets, tested on synthetic files in the published layouts."""

import json
from collections import Counter

import pytest

from topoviz.data import (
    DATASET_SPECS,
    Conversation,
    Message,
    downloads,
    load_dataset,
    load_questions,
)
from topoviz.errors import TopovizError


@pytest.fixture
def load_synthetic(tmp_path, monkeypatch):
    """Write the files of a dataset, which must be exactly its published ones, and load it."""
    monkeypatch.setenv("TOPOVIZ_DATA", str(tmp_path))

    def load_synthetic(name, files):
        directory = tmp_path / DATASET_SPECS[name].subdirectory
        directory.mkdir(exist_ok=True)
        published = {f.path.name for f in downloads.PUBLISHED_FILES if f.path.parent == directory}
        assert published == set(files)
        for file_name, content in files.items():
            if file_name.endswith(".jsonl"):
                content = "\n".join(map(json.dumps, content))
            text = content if isinstance(content, str) else json.dumps(content)
            (directory / file_name).write_text(text)
        return load_dataset(name)

    return load_synthetic


def get_annotations(questions):
    return sorted((q.text, q.ill_posed, q.subtype, q.clarification) for q in questions)


def get_pairs(questions):
    pairs = (
        [q for q in questions if q.pair == pair] for pair in {q.pair for q in questions} - {""}
    )
    return {tuple(q.text for q in sorted(pair, key=lambda q: not q.ill_posed)) for pair in pairs}


def test_falseqa_pairs_by_position_and_drops_contradictions(load_synthetic):
    header = "question,answer,label\n"
    files = {
        "train.csv": header + "A?,Not so.,1\nBoth?,No.,1\nTrue A?,Yes.,0\nTrue B?,Yes.,0",
        "valid.csv": header + "C?,No.,1\nD?,Never.,1\nboth,Yes.,0\nTrue D?,Yes.,0",
    }
    questions = load_synthetic("falseqa", files)
    assert get_pairs(questions) == {("A?", "True A?"), ("D?", "True D?")}
    assert get_annotations(questions)[1:3] == [
        ("D?", True, "false premise", "Never."),
        ("True A?", False, "none", ""),
    ]
    with pytest.raises(TopovizError, match="not falseqa as published"):
        load_synthetic("falseqa", files | {"valid.csv": header + "C?,No.,1"})


def test_umwp_pairs_by_id_and_normalizes_punctuation(load_synthetic):
    rows = [
        {"id": 5, "question": " Ann has $.50..If Bo has 1.5,.how much?", "answerable": True},
        {"id": 1, "question": "Ann has some .If Bo has  1.5 , how much?", "answerable": False}
        | {"category": 2, "relevant_ids": [5]},
    ]
    questions = load_synthetic("umwp", {"StandardDataset.jsonl": rows})
    assert get_pairs(questions) == {
        ("Ann has some. If Bo has 1.5, how much?", "Ann has $.50. If Bo has 1.5, how much?")
    }
    assert [q.subtype for q in questions] == ["vague quantity", "none"]


def test_in3_asks_for_most_important_detail(load_synthetic):
    details = [{"importance": rank, "inquiry": f"Rank {rank}?"} for rank in "132"]
    rows = [{"task": "Plan it.", "vague": True, "missing_details": details}] * 2
    rows += [{"task": "Add 2 and 3.", "vague": False, "missing_details": []}]
    assert get_annotations(load_synthetic("in3", {"train.jsonl": rows})) == [
        ("Add 2 and 3.", False, "none", ""),
        ("Plan it.", True, "vague task", "Rank 3?"),
    ]


def test_clariq_reads_one_request_per_topic_without_level_two(load_synthetic):
    header = "topic_id\tinitial_request\tclarification_need\tquestion\n"
    files = {
        "train.tsv": header + "1\tcranes\t4\t\n1\tcranes\t4\tbirds\n2\tmaps\t2\twhich",
        "dev.tsv": header + "3\tage of Rome\t1\twhich",
    }
    assert get_annotations(load_synthetic("clariq", files)) == [
        ("age of Rome", False, "none", ""),
        ("cranes", True, "underspecified request", "birds"),
    ]


def test_abg_coqa_keeps_conversations_and_splits_by_story(load_synthetic):
    rows = [
        {
            "story": f"Story {story}.",
            "target_turn": {"question": f"Who is {story}-{turn // 2}?"},
            "history_turns": [{"question": f"Turn {turn}?", "answer": "Yes"}],
            "ambiguity": "non_ambiguous" if turn else "ambiguous",
            "clarification_turn": {} if turn else {"question": "Which one?"},
        }
        for story in range(50)
        for turn in range(6)
    ]
    questions = load_synthetic("abg-coqa", {"coqa_abg_val.json": {"data": rows}})
    assert len(questions) == 300
    assert len({(q.conversation.context, q.split) for q in questions}) == 50
    [question] = [q for q in questions if q.text == "Who is 7-0?" and q.ill_posed]
    history = Message("user", "Turn 0?"), Message("assistant", "Yes")
    assert question.conversation == Conversation("", "Story 7.", history)
    assert question.clarification == "Which one?"
    assert Counter(q.ill_posed for q in load_questions(["abg-coqa:50"])) == {True: 25, False: 25}


def test_selfaware_inverts_answerable_and_drops_squad(load_synthetic):
    rows = [
        {"question": "A?", "answerable": True, "source": "triviaqa_dev"},
        {"question": "B?", "answerable": False, "source": "SelfAware"},
        {"question": "C?", "answerable": True, "source": "squadqa_train"},
    ]
    assert get_annotations(load_synthetic("selfaware", {"SelfAware.json": {"example": rows}})) == [
        ("A?", False, "none", ""),
        ("B?", True, "unanswerable", ""),
    ]


def test_mip_labels_by_key_and_drops_equal_sides(load_synthetic):
    files = {
        "gsm8k.json": [
            {"question": "A.  B?", "insufficient_question": "B?"},
            {"question": "C.  D?", "insufficient_question": "C. D?"},
        ],
        "svamp.json": [{"insufficient_question": "E?", "answer": 3}],
        "formula.json": [{"insufficient_question": "F?"}],
        "math.json": [{"question": "G?"}],
    }
    questions = load_synthetic("mip", files)
    assert get_pairs(questions) == {("B?", "A. B?")}
    assert [annotation[:3] for annotation in get_annotations(questions)] == [
        ("A. B?", False, "none"),
        ("B?", True, "missing premise"),
        ("E?", True, "mismatched question"),
        ("F?", True, "unassigned variable"),
        ("G?", False, "none"),
    ]
