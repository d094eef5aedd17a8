"""A study accepts its own model, and no edited copy of it."""

import json
import shutil
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

import topoviz
from topoviz import Study, TopovizError
from topoviz.llm import load_model
from topoviz.study import repository
from topoviz.study.fitting import learned

FORMAT1 = Path(__file__).parents[1] / "format1"


def replace_settings(study, **changes):
    return study.with_contents(replace(study.contents, settings=replace(study.settings, **changes)))


def copy_with_edited_config(source, destination):
    """The sampled fingerprint ignores config.json."""
    path = shutil.copytree(source, destination) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"hidden_act": "tanh"}))
    return str(destination)


@pytest.fixture(scope="module")
def edited_study(tiny_model, question_file, tiny_study, tmp_path_factory):
    model = copy_with_edited_config(tiny_model(), tmp_path_factory.mktemp("edited") / "model")
    study = topoviz.fit_study(question_file, model, induce=True)
    assert study.settings.weights == tiny_study.settings.weights
    return study


def test_an_edited_model_gets_its_own_features_and_answers(tiny_study, edited_study):
    original, edited = tiny_study.contents, edited_study.contents
    assert not np.allclose(edited.examples[0].features.pooled, original.examples[0].features.pooled)
    live = edited_study.analyze(edited_study.questions[0].text)
    np.testing.assert_allclose(edited.descriptors[0], live.descriptors, rtol=1e-3)
    stored = edited.example_answers[0]
    assert stored.response == edited_study.steer(stored.question, "none")[0].response
    assert stored.response != original.example_answers[0].response


@pytest.mark.parametrize("changes", [{}, {"identity": None}], ids=["identity", "format1"])
def test_edited_model_is_rejected(tiny_study, edited_study, changes):
    contents = replace_settings(tiny_study, **changes).contents
    study = Study("tiny", contents, edited_study.settings.model)
    for question in ("Who won?", contents.examples[0].question):
        with pytest.raises(TopovizError, match="other weights, configuration or tokenizer"):
            study.analyze(question)


@pytest.mark.parametrize("dtype", [None, "bfloat16", "float16"])
def test_the_frozen_format1_study_accepts_only_its_model(dtype, tmp_path):
    path, model = FORMAT1 / "cache" / "studies" / "complete.topoviz", FORMAT1 / "model"
    assert topoviz.load_study(path, model=str(model), dtype=dtype).score("Who won?")
    edited = copy_with_edited_config(model, tmp_path / "model")
    with pytest.raises(TopovizError, match="configuration"):
        topoviz.load_study(path, model=edited, dtype=dtype).load_model()


def test_a_format1_study_compares_all_weights_with_its_cached_snapshot(
    tiny_study, tiny_model, tmp_path
):
    directory = shutil.copytree(tiny_model(), tmp_path / "model")
    tensors = load_file(Path(tiny_model(), "model.safetensors"))
    tensors["lm_head.weight"] = torch.zeros_like(tensors["lm_head.weight"])  # no state changes
    save_file(tensors, directory / "model.safetensors")
    weights = load_model(str(directory)).sampled_fingerprint
    study = replace_settings(tiny_study, identity=None, weights=weights, revision="abc")
    with pytest.raises(TopovizError, match="other weights, configuration"):
        Study("tiny", study.contents, str(directory)).load_model()


@pytest.mark.parametrize("changes", [{}, {"identity": None}], ids=["identity", "format1"])
def test_edited_model_cannot_reuse_vectors_or_the_bundled_intervention(
    tiny_study, edited_study, changes, tmp_path, monkeypatch
):
    donor = replace_settings(tiny_study, **changes)
    assert tiny_study.borrow_vectors(donor)
    with pytest.raises(TopovizError, match="cannot use the steering vectors"):
        edited_study.borrow_vectors(donor)
    donor.save(tmp_path / f"default{repository.STUDY_SUFFIX}")
    monkeypatch.setattr(learned, "BUNDLED_DIRECTORY", tmp_path)
    assert learned.load_bundled_intervention(tiny_study.load_model(), "question")
    assert learned.load_bundled_intervention(edited_study.load_model(), "question") is None


def test_the_saved_dtype_is_the_default(tiny_study):
    contents = replace_settings(tiny_study, dtype="bfloat16").contents
    assert Study("tiny", contents).load_model().dtype == torch.bfloat16
    assert Study("tiny", contents, dtype="float32").load_model().dtype == torch.float32


@pytest.fixture
def dated_model(tiny_model, tmp_path):
    path = shutil.copytree(tiny_model(), tmp_path / "model") / "chat_template.jinja"
    path.write_text(path.read_text().replace("Be helpful.", "{{ strftime_now('%d %b %Y') }}."))
    return str(path.parent)


def test_a_template_prints_a_fixed_date(dated_model):
    assert "26 Jul 2024" in load_model(dated_model).template.head


def test_a_format1_study_is_rendered_with_the_date_of_its_fit(
    dated_model, question_file, monkeypatch
):
    fit_date = datetime.now() - timedelta(days=40)
    with monkeypatch.context() as patch:
        patch.setattr("topoviz.llm.prompt.TEMPLATE_DATE", fit_date)
        study = topoviz.fit_study(question_file, dated_model, steering=False, rank=4)
        expected = study.score("Who won?")
    Path(dated_model, "config.json").touch()  # forces a reload
    study = replace_settings(study, identity=None)
    assert study.score("Who won?") == expected
    assert study.load_model().key != load_model(dated_model).key

    clock = Mock(now=lambda: fit_date)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
    tokenizer = AutoTokenizer.from_pretrained(dated_model)
    stock_ids = tokenizer.apply_chat_template([{"role": "user", "content": "Who?"}])["input_ids"]
    assert list(study.load_model().encode("Who?").ids) == stock_ids
    with pytest.raises(TopovizError, match="another chat template"):
        replace_settings(study, template="changed").load_model()
