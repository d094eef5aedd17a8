"""A model that the caller loaded: it is not modified, and an edit changes its identity."""

import gc
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import topoviz
from topoviz import TopovizError
from topoviz.llm import load_model
from topoviz.llm.training import InterventionTrainer, TrainingExample
from topoviz.study.compatibility import find_mismatch

FORMAT1 = Path(__file__).parents[1] / "format1"


def load_causal_lm(directory, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(directory, dtype=dtype)


def describe_state(causal_lm):
    modules = [
        (name, id(module), module.training, sorted(vars(module)), list(module._forward_hooks))
        for name, module in causal_lm.named_modules()
    ]
    parameters = [
        (id(tensor), tensor.dtype, tensor.requires_grad, tensor.grad, tensor.sum().item())
        for tensor in causal_lm.parameters()
    ]
    return modules, parameters, causal_lm.config.to_dict(), causal_lm.config._attn_implementation


def record_model(contents, model):
    """Return `contents` as if they had been fitted on `model`."""
    settings = replace(
        contents.settings,
        model=model.name,
        identity=model.identity,
        weights=model.sampled_fingerprint,
    )
    return replace(contents, settings=settings)


def swap_weight_rows(causal_lm):
    weight = causal_lm.model.layers[1].mlp.up_proj.weight
    weight.data[[0, 1]] = weight.data[[1, 0]]  # leaves torch's version counter unchanged


def scale_attention(causal_lm):
    causal_lm.model.layers[1].self_attn.scaling = 2.0


def add_ablation_hook(causal_lm):
    causal_lm.model.layers[1].mlp.register_forward_hook(lambda _module, _inputs, output: 0 * output)


def replace_forward(causal_lm):
    causal_lm.model.layers[1].mlp.forward = torch.zeros_like


def test_model_in_training_mode_gives_evaluation_results_and_is_not_modified(
    tiny_model, build_reference, assert_states_match, generate_responses, build_intervention
):
    directory = tiny_model("gpt2")  # has dropout
    causal_lm, reference = load_causal_lm(directory).train(), build_reference(directory)
    causal_lm.transformer.h[0].eval().requires_grad_(False)
    expected_state = describe_state(causal_lm)
    model = load_model(causal_lm, tokenizer=AutoTokenizer.from_pretrained(directory))
    prompts, interventions = [model.encode("Who won?")] * 2, [None, build_intervention(0)]
    assert_states_match(model, reference, prompts)
    expected = reference.generate_responses(model, prompts, interventions)
    assert generate_responses(model, prompts, interventions) == expected
    trainer = InterventionTrainer(model, (2,), np.ones(1), 1, rank=2, seed=0)
    with torch.no_grad():
        list(trainer.train([TrainingExample(prompts[0], "Who", np.ones(1))], 1, True))
    assert model.identity == load_model(directory).identity
    assert describe_state(causal_lm) == expected_state
    assert model.causal_lm.lm_head.weight.data_ptr() == causal_lm.lm_head.weight.data_ptr()


@pytest.mark.parametrize(
    "edit_model", [swap_weight_rows, scale_attention, add_ablation_hook, replace_forward]
)
def test_edit_changes_results_and_identity(
    edit_model, tiny_model, tiny_study, build_reference, assert_states_match
):
    causal_lm = load_causal_lm(tiny_model())
    original = load_model(causal_lm)
    assert load_model(causal_lm) is original
    assert_states_match(original, build_reference(causal_lm), [original.encode("Who won?")])
    assert find_mismatch(tiny_study.contents, original) is None
    edit_model(causal_lm)
    edited = load_model(causal_lm)
    assert edited.key != original.key
    assert_states_match(edited, build_reference(causal_lm), [edited.encode("Who won?")])
    assert find_mismatch(tiny_study.contents, edited)
    assert find_mismatch(record_model(tiny_study.contents, edited), load_model(tiny_model()))


def test_recording_hook_and_exact_cast_keep_the_identity(tiny_model, llama):
    causal_lm = load_causal_lm(tiny_model()).bfloat16()
    causal_lm.model.layers[0].register_forward_hook(lambda *_: None)
    assert load_model(causal_lm).identity == llama.identity


def test_study_of_edited_model_accepts_its_saved_directory(tiny_model, tiny_study, tmp_path):
    causal_lm, tokenizer = load_causal_lm(tiny_model()), AutoTokenizer.from_pretrained(tiny_model())
    swap_weight_rows(causal_lm)
    in_memory = load_model(causal_lm, tokenizer=tokenizer)
    contents = record_model(tiny_study.contents, in_memory)
    causal_lm.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert find_mismatch(contents, load_model(tmp_path)) is None
    assert find_mismatch(record_model(contents, load_model(tmp_path)), in_memory) is None


def test_format1_study_accepts_only_the_unedited_model():
    contents = topoviz.load_study(FORMAT1 / "cache" / "studies" / "complete.topoviz").contents
    causal_lm = load_causal_lm(FORMAT1 / "model")
    assert find_mismatch(contents, load_model(causal_lm)) is None
    causal_lm.lm_head.weight.data[7, 3] += 1e-3
    assert find_mismatch(contents, load_model(causal_lm)) == "other weights"


def test_peft_model_matches_its_directory_unless_the_adapter_is_disabled(
    tiny_model, tiny_study, build_adapter, build_reference, assert_states_match, tmp_path
):
    peft_model = build_adapter(tiny_model())
    peft_model.save_pretrained(tmp_path)
    contents = record_model(tiny_study.contents, load_model(tmp_path))
    expected_state = describe_state(peft_model)
    model = load_model(peft_model)
    assert_states_match(model, build_reference(peft_model), [model.encode("Who won?")])
    assert find_mismatch(contents, model) is None
    assert describe_state(peft_model) == expected_state
    with peft_model.disable_adapter():
        disabled = load_model(peft_model)
        assert_states_match(disabled, build_reference(tiny_model()), [model.encode("Who won?")])
        assert find_mismatch(contents, disabled)


def test_deleting_the_model_frees_its_weights(tiny_model):
    causal_lm = load_causal_lm(tiny_model())
    storage_ref = weakref.ref(load_model(causal_lm).causal_lm.lm_head.weight.untyped_storage())
    del causal_lm
    gc.collect()
    gc.collect()  # the first collection only releases the cache entry
    assert storage_ref() is None


def test_invalid_arguments_raise_one_line_errors(tiny_model):
    with pytest.raises(TopovizError, match="causal LM, not LlamaModel"):
        load_model(AutoModel.from_pretrained(tiny_model()))
    with pytest.raises(TopovizError, match="only with a loaded model"):
        load_model(tiny_model(), tokenizer=AutoTokenizer.from_pretrained(tiny_model()))
    causal_lm = load_causal_lm(tiny_model())
    with pytest.raises(TopovizError, match="float32, not dtype='bfloat16'"):
        load_model(causal_lm, dtype="bfloat16")
    causal_lm.name_or_path = ""
    with pytest.raises(TopovizError, match="pass its tokenizer"):
        load_model(causal_lm)
