import errno
import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import topoviz
from topoviz import TopovizError
from topoviz.data import PUBLIC_DATASETS
from topoviz.storage.archive import encode_archive
from topoviz.study import repository
from topoviz.study.redaction import redact_model_path


def assert_deep_equal(actual, expected, path="contents"):
    """Compare field by field, without topoviz's encoder."""
    if is_dataclass(expected):
        assert type(actual) is type(expected), path
        for field in fields(expected):
            name = field.name
            assert_deep_equal(getattr(actual, name), getattr(expected, name), f"{path}.{name}")
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, err_msg=path, strict=True)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), path
        for key, value in expected.items():
            assert_deep_equal(actual[key], value, f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_deep_equal(*pair, f"{path}[{index}]")
    else:
        assert actual == expected, path


def read_contents_json(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("contents.json").decode()


@pytest.fixture(scope="module")
def swept_study(tiny_model, question_file):
    """Fitted and swept in memory, and never read from a file."""
    study = topoviz.fit_study(question_file, tiny_model(), induce=True)
    return topoviz.sweep_study(study, ["global"], alphas=[1], validation=2, test=2)


def test_loaded_study_equals_the_fitted_study(swept_study, tmp_path):
    for target in tmp_path / "nested" / "file.topoviz", tmp_path:
        swept_study.save(target)
        assert_deep_equal(topoviz.load_study(target).contents, swept_study.contents)


def test_export_without_text_redacts_questions_and_responses(swept_study, tmp_path):
    contents = swept_study.contents
    examples, outcome = contents.steering.examples, contents.sweep.outcomes["global"]
    examples = replace(examples, responses=["Example response"] * len(examples.rows))
    outcome = replace(outcome, responses=["Sweep response"] * len(outcome.responses))
    study = swept_study.with_contents(
        replace(
            contents,
            steering=replace(contents.steering, examples=examples),
            sweep=replace(contents.sweep, outcomes={"global": outcome}),
        )
    )
    texts = {text for q in study.questions for text in (q.text, q.clarification) if text}
    texts |= {"Example response", "Sweep response"}
    encoded_texts = [json.dumps(text, ensure_ascii=False)[1:-1] for text in texts]
    document = read_contents_json(study.save(tmp_path / "full.topoviz"))
    assert all(text in document for text in encoded_texts)
    path = study.save(tmp_path / "redacted.topoviz", text=False)
    document = read_contents_json(path)
    assert [text for text in encoded_texts if text in document] == []

    redacted = topoviz.load_study(path)
    assert redacted.evaluate() == study.evaluate()
    assert redacted.contents.sweep.to_dict() == contents.sweep.to_dict()
    with pytest.raises(TopovizError, match="needs the text"):
        topoviz.sweep_study(redacted)


def test_save_requires_overwrite_for_an_existing_study(tiny_study, tmp_path):
    def try_save(_):
        try:
            return bool(tiny_study.save(tmp_path / "one.topoviz"))
        except TopovizError:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(try_save, range(4))) == 1
    with pytest.raises(TopovizError, match="exists already"):
        tiny_study.save("default")
    assert repository.find_unused_name("tiny") == "tiny-2"


def test_full_disk_leaves_the_existing_file_unchanged(tiny_study, tmp_path, monkeypatch):
    path = tiny_study.save(tmp_path / "kept.topoviz")
    original_bytes = path.read_bytes()

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    changed = tiny_study.with_contents(replace(tiny_study.contents, steering=None))
    with pytest.raises(OSError, match="No space"):
        changed.save(path, overwrite=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original_bytes]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:5000] + bytes(8) + data[5008:],
        lambda data: b"",
        lambda data: encode_archive({"settings": 3}),
    ],
    ids=["truncated", "corrupted", "empty", "wrong schema"],
)
def test_import_rejects_a_damaged_study(tiny_study, tmp_path, damage):
    (tmp_path / "bad").write_bytes(damage(repository.encode_study(tiny_study.contents)))
    with pytest.raises(TopovizError, match="damaged"):
        repository.import_study(tmp_path / "bad", "bad")
    assert "bad" not in topoviz.list_studies()


def test_load_rejects_a_newer_format(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.topoviz", "w") as archive:
        archive.writestr("format.json", '{"format": 99}')
    with pytest.raises(TopovizError, match="newer"):
        topoviz.load_study(tmp_path / "new.topoviz")


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "", ".hidden", "a\\b"])
def test_import_rejects_names_outside_the_cache(tiny_study, name):
    with pytest.raises(TopovizError, match="cannot name"):
        repository.import_study(repository.find_study("tiny"), name)


def test_the_bundled_studies_are_small_and_hold_no_public_text():
    files = sorted(repository.BUNDLED_DIRECTORY.glob("*.topoviz"))
    assert [file.stem for file in files] == ["ambigqa", "clamber", "default", "situatedqa"]
    assert sum(file.stat().st_size for file in files) <= 30e6
    for file in files:
        contents = topoviz.load_study(file).contents
        public_rows = {
            row for row, q in enumerate(contents.questions) if q.source in PUBLIC_DATASETS
        }
        questions, examples = contents.questions, contents.steering.examples
        assert public_rows
        assert not any(questions[row].text or questions[row].clarification for row in public_rows)
        responses = [*zip(examples.rows, examples.responses, strict=True)]
        for outcome in contents.sweep.outcomes.values():
            responses += zip(contents.sweep.rows, outcome.responses, strict=False)
        assert not any(response for row, response in responses if row in public_rows)


def test_save_rejects_contents_that_would_not_load(tiny_study, tmp_path):
    path = tiny_study.save(tmp_path / "kept.topoviz")
    original_bytes = path.read_bytes()
    settings = replace(tiny_study.settings, prior=float("nan"))
    with pytest.raises(TopovizError, match="would not load"):
        tiny_study.with_contents(replace(tiny_study.contents, settings=settings)).save(path, True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [original_bytes]


def test_concurrent_updates_replace_once_and_write_conflict_copies(tiny_study, tmp_path):
    path = tiny_study.save(tmp_path / "shared.topoviz")
    path.chmod(0o600)
    version = repository.read_version(path)
    updates = [
        encode_archive(replace(tiny_study.contents, transfers={str(i): []})) for i in range(4)
    ]
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(repository.replace_if_unchanged, data, version) for data in updates]
    [winner] = [index for index, future in enumerate(futures) if not future.exception()]
    assert path.read_bytes() == updates[winner]
    assert sorted(file.read_bytes() for file in tmp_path.iterdir()) == sorted(updates)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


def test_an_unwritable_cache_does_not_block_saving_elsewhere(tiny_study, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path / "file" / "cache"))
    path = tiny_study.save(tmp_path / "elsewhere.topoviz")
    assert topoviz.load_study(path).evaluate() == tiny_study.evaluate()


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_an_overwrite_keeps_the_symlink_and_the_permissions(tiny_study, tmp_path, mode):
    target, link = tmp_path / "target", tmp_path / "link.topoviz"
    target.touch()
    target.chmod(mode)
    link.symlink_to("target")
    tiny_study.save(link, overwrite=True)
    assert link.is_symlink()
    assert target.read_bytes() == repository.encode_study(tiny_study.contents)
    assert target.stat().st_mode & 0o777 == mode


def test_a_special_file_is_not_replaced(tiny_study, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(TopovizError, match="not a regular file"):
        tiny_study.save(path, overwrite=True)
    assert path.is_fifo()


def test_replacement_is_retried_while_the_target_is_open(tiny_study, tmp_path, monkeypatch):
    errors, replace_file = [PermissionError(), PermissionError()], Path.replace

    def replace_after_errors(source, target):
        if errors:
            raise errors.pop()
        return replace_file(source, target)

    monkeypatch.setattr(Path, "replace", replace_after_errors)
    assert tiny_study.save(tmp_path / "open.topoviz").is_file()
    assert not errors


def test_export_without_text_redacts_paths(swept_study, tmp_path, monkeypatch):
    sweep = replace(swept_study.contents.sweep, judge=str(tmp_path / "judge"))
    study = swept_study.with_contents(replace(swept_study.contents, sweep=sweep))
    path = study.save(tmp_path / "export.topoviz", text=False)
    model = Path(study.settings.model)
    assert str(model.parent) not in read_contents_json(path)

    exported = topoviz.load_study(path)
    assert exported.settings.model == f"local:{model.name}"
    assert exported.contents.sweep.judge == "local:judge"
    monkeypatch.chdir(model.parent)  # a directory of that name must not be used implicitly
    with pytest.raises(TopovizError, match=model.name):
        exported.score("Who won?")
    located = topoviz.load_study(path, model=str(model))
    assert located.score("Who won?") == study.score("Who won?")


@pytest.mark.parametrize(
    "model, expected",
    [
        ("/home/user/tuned/", "local:tuned"),
        ("C:\\Users\\user\\tuned", "local:tuned"),
        ("~/private/tuned", "local:tuned"),
        ("../private/tuned", "local:tuned"),
        ("local:tuned", "local:tuned"),
        ("organisation/model", "organisation/model"),
    ],
)
def test_only_a_path_is_redacted(model, expected):
    assert redact_model_path(model) == expected
