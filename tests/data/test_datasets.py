"""Dataset readers and downloads, tested on synthetic files in the published layouts."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread
from zipfile import ZipFile

import pytest

from topoviz.data import (
    CLEAR_SUBTYPE,
    datasets,
    download,
    downloads,
    is_available,
    load_dataset,
    load_questions,
    starter,
)
from topoviz.errors import TopovizError


def write_json_lines(path: Path, rows: list[object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def build_ambiguous_row(question: str, rewrite: str) -> dict[str, object]:
    annotation = {
        "type": "multipleQAs",
        "qaPairs": [{"question": rewrite}, {"question": "Second?"}],
    }
    return {"question": question, "annotations": [annotation]}


@pytest.fixture(scope="module")
def published_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("published")
    single_answer = [{"type": "singleAnswer"}]
    ambigqa = [build_ambiguous_row(f"Vague {n}?", f" Clear {n}? |Other {n}?") for n in range(1500)]
    ambigqa += [build_ambiguous_row(f"Same {n}?", f"same {n}") for n in range(50)]
    ambigqa += [{"question": f"Single {n}?", "annotations": single_answer} for n in range(1500)]
    write_json_lines(root / "ambigqa/train_light.json", [ambigqa])
    for dimension in "geo", "temp":
        for split in "train", "dev":
            texts = [f"{dimension} {split} {n}" for n in range(400)]
            rewrites = [
                {"question": t, "edited_question": f"{t} at {x}"} for t in texts for x in "xy"
            ]
            rewrites += [
                {"question": f"fixed {t}", "edited_question": f"fixed {t} now", "date_type": "orig"}
                for t in texts
            ]
            write_json_lines(root / f"situatedqa/qa_data/{dimension}.{split}.jsonl", rewrites)
            natural = [{"question": t, "is_dependent": "yes"} for t in texts]
            natural += [{"question": f"fixed {t}", "is_dependent": "no"} for t in texts]
            if dimension == "geo":
                natural += [{"question": f"temp dev {n}", "is_dependent": "no"} for n in range(400)]
            write_json_lines(root / f"situatedqa/id_data/{dimension}.{split}.jsonl", natural)
    classes = [("none", 0), ("when", 1), ("NK", 0), ("NK", 1), ("ICL", 0), ("ICL", 1)]
    clamber = [
        {
            "question": f"{subclass} {label} {n % 248}?",
            "subclass": subclass,
            "require_clarification": label,
            "clarifying_question": "Which?",
        }
        for subclass, label in classes
        for n in range(250)
    ]
    write_json_lines(root / "clamber/clamber_benchmark.jsonl", [json.dumps(row) for row in clamber])
    return root


@pytest.fixture(autouse=True)
def set_data_directory(published_directory: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TOPOVIZ_DATA", str(published_directory))


@pytest.mark.parametrize("name", ["ambigqa", "situatedqa", "ambigqa-natural", "situatedqa-natural"])
def test_splits_are_balanced_unique_and_match_published_sizes(name: str) -> None:
    questions = load_dataset(name)
    sizes = {"train": 896, "validation": 224, "test": 280}
    assert Counter((q.split, q.ill_posed) for q in questions) == {
        (split, label): size for split, size in sizes.items() for label in (True, False)
    }
    assert len({q.text for q in questions}) == 2800
    assert all(q.source == name and (q.subtype == CLEAR_SUBTYPE) != q.ill_posed for q in questions)


def sort_by_seed(texts, seed):
    return sorted(texts, key=lambda text: sha256(f"{seed}\n{text}".encode()).hexdigest())


def test_paired_sample_uses_pairs_seed():
    pairs = sort_by_seed((f"Vague {n}?\n Clear {n}? " for n in range(1500)), "pairs")
    expected = [text.strip() for pair in pairs[:1400] for text in pair.split("\n")]
    assert [q.text for q in load_dataset("ambigqa")] == expected


def test_unpaired_sample_uses_natural_seed():
    expected = sort_by_seed((f"Single {n}?" for n in range(1500)), "natural")[:1400]
    assert [q.text for q in load_dataset("ambigqa-natural") if not q.ill_posed] == expected


def test_clamber_order_uses_clamber_seed():
    texts = [q.text for q in load_dataset("clamber")]
    assert texts == sort_by_seed(texts, "clamber")


def test_ambigqa_pairs_question_with_first_rewrite() -> None:
    questions = load_dataset("ambigqa")
    for ill_posed, clear in zip(questions[::2], questions[1::2], strict=True):
        assert clear.text == ill_posed.text.replace("Vague", "Clear") != ill_posed.text
        assert (ill_posed.pair, ill_posed.split) == (clear.pair, clear.split)


@pytest.mark.parametrize("name", ["situatedqa", "situatedqa-natural"])
def test_situatedqa_balances_temporal_and_geographical_subtypes(name: str) -> None:
    subtypes = Counter((q.subtype, q.text.split()[0]) for q in load_dataset(name) if q.ill_posed)
    assert subtypes == {("where", "geo"): 700, ("when", "temp"): 700}


def test_situatedqa_natural_excludes_dependent_questions_from_clear_class() -> None:
    clear = [q.text for q in load_dataset("situatedqa-natural") if not q.ill_posed]
    assert all(text.startswith("fixed") for text in clear)


def test_clamber_keeps_all_rows_and_labels_independently_of_subclass() -> None:
    questions = load_dataset("clamber")
    assert len(questions) == 1500
    assert {q.ill_posed for q in questions if q.subtype == "NK"} == {True, False}
    assert all(bool(q.clarification) == q.ill_posed for q in questions)
    assert len({(q.text, q.split) for q in questions}) == len({q.text for q in questions})
    test_counts = Counter(q.subtype for q in questions if q.split == "test")
    assert test_counts == {"none": 50, "when": 50, "NK": 100, "ICL": 100}


def test_clamber_natural_subtypes_are_ambiguity_causes() -> None:
    questions = load_dataset("clamber-natural")
    assert Counter(q.ill_posed for q in questions) == {True: 400, False: 400}
    subtypes = {(q.ill_posed, q.subtype) for q in questions}
    assert subtypes == {(False, CLEAR_SUBTYPE), (True, "when"), (True, "unknown entity")}


@pytest.mark.parametrize("name", ["ambigqa", "clamber"])
def test_sample_is_balanced_and_preserves_splits_and_pairs(name: str) -> None:
    sample = load_questions([f"{name}:200"])
    assert set(sample) <= set(load_dataset(name))
    assert Counter(q.ill_posed for q in sample) == {True: 100, False: 100}
    assert set(Counter(q.pair for q in sample if q.pair).values()) <= {2}


def test_starter_row_yields_question_pair(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    rows = [
        f"{subtype},{subtype} {n}?,it,Which?,Not {subtype} {n}?"
        for subtype in "ab"
        for n in range(50)
    ]
    path = tmp_path / "starter.csv"
    path.write_text("\n".join(["subtype,question,marked,clarification,partner", *rows]))
    monkeypatch.setattr(starter, "BUNDLED_DIRECTORY", tmp_path)
    questions = load_dataset("starter")
    ill_posed, clear = questions[:2]
    assert (ill_posed.ill_posed, ill_posed.marked, ill_posed.clarification) == (
        True,
        "it",
        "Which?",
    )
    assert (clear.ill_posed, clear.subtype, clear.pair) == (False, CLEAR_SUBTYPE, ill_posed.pair)
    splits = Counter(q.split for q in questions if q.subtype == "a")
    assert splits == {"train": 35, "validation": 6, "test": 9}


@pytest.fixture
def server_directory(
    published_directory: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Path]:
    """Serve the synthetic files on localhost, and use an empty data directory."""
    root = tmp_path / "served"
    files = []
    for file in downloads.PUBLISHED_FILES:
        if not (published_directory / file.name).exists():
            continue
        content = (published_directory / file.name).read_bytes()
        (root / file.name).parent.mkdir(parents=True, exist_ok=True)
        (root / file.name).write_bytes(content)
        files.append(replace(file, sha256=sha256(content).hexdigest()))
    with ZipFile(root / "ambigqa.zip", "w") as archive:
        archive.write(published_directory / "ambigqa/train_light.json", "inner/train_light.json")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        base_url = f"http://127.0.0.1:{server.server_port}"
        urls = {name: f"{base_url}/{name}/" for name in downloads.URLS}
        monkeypatch.setattr(downloads, "URLS", urls | {"ambigqa": f"{base_url}/ambigqa.zip"})
        monkeypatch.setattr(datasets, "PUBLISHED_FILES", files)
        monkeypatch.setenv("TOPOVIZ_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield root
        server.shutdown()


@pytest.mark.usefixtures("server_directory")
@pytest.mark.parametrize("name", ["ambigqa", "situatedqa-natural", "clamber"])
def test_load_dataset_requires_explicit_download(name: str) -> None:
    with pytest.raises(TopovizError, match=f"`topoviz download {name}`, or save .*http.* as "):
        load_dataset(name)
    assert not is_available(name)
    download(name)
    assert is_available(name)
    assert load_dataset(name)


def test_download_replaces_corrupt_file_and_skips_intact_file(server_directory: Path) -> None:
    download("clamber")
    (server_directory.parent / "data/clamber/clamber_benchmark.jsonl").write_text('"{')
    with pytest.raises(TopovizError, match="not clamber as published"):
        load_dataset("clamber")
    download("clamber")
    (server_directory / "clamber/clamber_benchmark.jsonl").unlink()
    download("clamber")
    assert load_dataset("clamber")


@pytest.mark.parametrize(
    ("name", "file", "content", "cause"),
    [
        ("clamber", "clamber/clamber_benchmark.jsonl", b"changed", "SHA-256"),
        ("clamber", "clamber/clamber_benchmark.jsonl", None, "HTTPError"),
        ("ambigqa", "ambigqa.zip", b"<html>", "BadZipFile"),
        ("ambigqa", "ambigqa.zip", b"PK\5\6" + bytes(18), "has no train_light.json"),
    ],
)
def test_failed_download_writes_nothing_and_gives_manual_instructions(
    server_directory: Path, name: str, file: str, content: bytes | None, cause: str
) -> None:
    (server_directory / file).unlink()
    if content:
        (server_directory / file).write_bytes(content)
    with pytest.raises(TopovizError, match=f"{cause}.* save .*http.* as .*data"):
        download(name)
    assert not (server_directory.parent / "data").exists()


def test_unknown_dataset_error_lists_valid_names() -> None:
    with pytest.raises(TopovizError, match=r"Choose from starter, starter-chatty, .*ambigqa"):
        load_dataset("squad")
