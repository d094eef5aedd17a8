"""Interventions, sampling, replies and vector files, against stock transformers."""

import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.stats import binomtest, chisquare
from transformers import AutoModelForCausalLM, AutoTokenizer

from topoviz import Experiment, InterventionSpec, TopovizError
from topoviz.cli.main import cli
from topoviz.llm import Intervention
from topoviz.llm.sampling import Sampling
from topoviz.steering.judge import Judge
from topoviz.storage.hashing import compute_digest

QUESTION, OTHER_QUESTION = "Who won the final?", "How long does a crane live in Spain?"
VECTOR = 3 * np.random.default_rng(0).normal(size=32).astype("f")
UNIT = torch.tensor(VECTOR / np.linalg.norm(VECTOR))
TOKEN_COUNT = 5


@pytest.fixture(scope="module")
def experiment(tiny_model):
    return Experiment(tiny_model())


@pytest.fixture(scope="module")
def stock_model(tiny_model):
    return AutoModelForCausalLM.from_pretrained(tiny_model(), dtype=torch.float32)


@pytest.fixture(scope="module")
def tokenizer(tiny_model):
    return AutoTokenizer.from_pretrained(tiny_model(), padding_side="left", pad_token="<s>")


def generate_texts(experiment, questions, spec=None, **options):
    answers = experiment.generate(questions, spec, max_new_tokens=TOKEN_COUNT, **options)
    return [answer.response for answer in answers]


def generate_stock_texts(model, tokenizer, questions, **options):
    chats = [[{"role": "user", "content": question}] for question in questions]
    inputs = tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=TOKEN_COUNT, pad_token_id=0, **options)
    texts = tokenizer.decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return [text.strip() for text in texts]


def add_vector(states):
    return states + torch.tensor(VECTOR)


def project_vector(states):
    return states - (states @ UNIT)[..., None] * UNIT


def clamp_neurons(value):
    return lambda states: states.index_fill(-1, torch.tensor([1, 4, 9, 20]), value)


@pytest.mark.parametrize(
    ("fields", "change_states"),
    [
        *(
            ({"vector": VECTOR, "positions": positions}, add_vector)
            for positions in ("onwards", "span", "last", "response", "all", [0, -2])
        ),
        ({"vector": VECTOR, "project": True}, project_vector),
        ({"neurons": [1, 4, 9, 20]}, clamp_neurons(0)),
        ({"neurons": [1, 4, 9, 20], "value": 30, "positions": "span"}, clamp_neurons(30)),
    ],
)
def test_intervention_matches_plain_hook(experiment, stock_model, tokenizer, fields, change_states):
    prompt, spec = experiment.load_model().encode(QUESTION), InterventionSpec(**fields, layer=1)
    tokens = {
        "onwards": slice(prompt.start, None),
        "span": slice(prompt.start, prompt.stop),
        "last": [len(prompt.ids) - 1],
        "response": slice(len(prompt.ids) - 1, None),
        "all": slice(None),
        (0, -2): [prompt.start, prompt.stop - 2],
    }[spec.positions]

    def hook(_block, _inputs, output):
        output[:, tokens] = change_states(output[:, tokens])

    options = {"return_dict_in_generate": True, "output_logits": True, "pad_token_id": 2}
    options |= {"input_ids": torch.tensor([prompt.ids]), "max_new_tokens": TOKEN_COUNT}
    with stock_model.model.layers[0].register_forward_hook(hook):
        expected = stock_model.generate(**options, use_cache=False)
    with experiment.apply(stock_model, spec, QUESTION):
        actual = stock_model.generate(**options)
    torch.testing.assert_close(actual.logits, expected.logits, atol=1e-3, rtol=1e-3)
    text = tokenizer.decode(expected.sequences[0, len(prompt.ids) :], skip_special_tokens=True)
    assert generate_texts(experiment, [OTHER_QUESTION, QUESTION], spec)[1] == text.strip()
    assert generate_texts(experiment, QUESTION) != [text.strip()]


def test_steered_states_follow_positions(experiment):
    model = experiment.load_model()
    prompt = model.encode(QUESTION)

    def extract_states(positions):
        spec = InterventionSpec(neurons=[4], value=7, layer=2, positions=positions)
        return model.extract_steered_states(prompt, experiment.plan(None, spec)[0].intervention)

    assert np.flatnonzero(extract_states([1, 2])[1, :, 4] == 7).tolist() == [1, 2]
    assert not np.allclose(extract_states("all")[2], extract_states("onwards")[2], atol=0.01)


def test_default_intervention_keeps_its_cache_key():
    key = Intervention((2,), VECTOR[None], 1.5).key
    assert key == compute_digest((2,), VECTOR[None], 1.5, None)
    assert key != Intervention((2,), VECTOR[None], 1.5, positions="span").key


@pytest.mark.parametrize("method", ["local", "learned"])
def test_context_manager_steers_a_batch_and_restores_model(
    tiny_study, stock_model, tokenizer, method
):
    questions = [QUESTION, OTHER_QUESTION]
    expected = [answer.response for answer in tiny_study.steer(questions, method, TOKEN_COUNT)]
    unsteered = generate_stock_texts(stock_model, tokenizer, questions)
    attributes = set(vars(stock_model))
    context = Experiment(tiny_study).apply(stock_model, InterventionSpec(method=method), questions)
    with pytest.raises(TopovizError, match="does not contain"), context:
        assert generate_stock_texts(stock_model, tokenizer, questions) == expected != unsteered
        repeated = {"do_sample": True, "top_k": 1, "num_return_sequences": 2}
        assert generate_stock_texts(stock_model, tokenizer, questions, **repeated)[::2] == expected
        with pytest.raises(TopovizError, match="chunked prefill"):
            generate_stock_texts(stock_model, tokenizer, questions, prefill_chunk_size=4)
        generate_stock_texts(stock_model, tokenizer, ["Why?"])
    assert set(vars(stock_model)) == attributes
    assert not any(module._forward_hooks for module in stock_model.modules())
    assert generate_stock_texts(stock_model, tokenizer, questions) == unsteered


def test_prompt_contrast_is_the_difference_of_means(experiment, stock_model):
    def compute_mean(question):
        prompt = experiment.load_model().encode(question)
        outputs = []
        with stock_model.model.layers[2].register_forward_hook(lambda *a: outputs.append(a[2])):
            stock_model(torch.tensor([prompt.ids]))
        return outputs[0][0, prompt.start : prompt.stop].mean(0).detach().numpy()

    spec = InterventionSpec(positive=[QUESTION, "Why?"], negative=[OTHER_QUESTION], layer=3)
    [request] = experiment.plan(QUESTION, spec)
    expected = (compute_mean(QUESTION) + compute_mean("Why?")) / 2 - compute_mean(OTHER_QUESTION)
    np.testing.assert_allclose(request.intervention.vectors[0], expected, atol=2e-3)


def test_noise_samples_the_softmax_at_the_temperature():
    logits = np.array([0.0, 0.5, 1.0])
    noise = Sampling(0.5, 0, 0).iterate_noise([1], 3)
    counts = np.bincount([np.argmax(logits + next(noise)) for _ in range(2000)])
    assert chisquare(counts, 2000 * np.exp(2 * logits) / np.exp(2 * logits).sum()).pvalue > 0.01


def test_samples_depend_on_seed_and_not_on_batch(experiment):
    alone = generate_texts(experiment, QUESTION, samples=2, temperature=1, seed=3)
    batch = generate_texts(experiment, ["Why?", QUESTION], samples=4, temperature=1, seed=3)
    assert batch[4:6] == alone and len(set(batch)) == 8
    assert generate_texts(experiment, QUESTION, samples=2, temperature=1, seed=4) != alone
    cold = generate_texts(experiment, QUESTION, temperature=1e-6)
    assert cold == generate_texts(experiment, QUESTION)


def test_rates_count_a_repeated_question_once(experiment):
    labels = ["grounded", "grounded", "generic", "neither"]
    judge = Judge("mock", "", lambda *_: labels * 2)
    options = {"samples": 4, "temperature": 1, "max_new_tokens": 2, "judge": judge}
    rates = experiment.generate([QUESTION] * 2, **options).compute_rates().set_index("label")
    assert Counter(rates["count"].to_dict()) == Counter(labels) and set(rates["n"]) == {4}
    interval = binomtest(1, 4).proportion_ci(method="wilson")
    assert list(rates.loc["generic", ["rate_low", "rate_high"]]) == pytest.approx(interval)


def test_reply_continues_the_conversation(tiny_study):
    experiment = Experiment(tiny_study)
    [asked] = experiment.generate({"question": QUESTION, "context": "It rained."}, max_new_tokens=3)
    exchange = experiment.reply(asked, "The cup.", max_new_tokens=3)
    turns = [("user", f"It rained.\n\n{QUESTION}"), ("assistant", asked.response)]
    after = {"context": "The cup.", "messages": [{"role": r, "content": c} for r, c in turns]}
    assert exchange.answer == tiny_study.steer(QUESTION, "none", 3, **after)[0]
    assert exchange.after.p_ill_posed == pytest.approx(
        tiny_study.analyze(QUESTION, **after).p_ill_posed
    )
    assert exchange.before.conversation == asked.conversation
    assert not np.allclose(exchange.before.lifetimes, exchange.after.lifetimes)


@pytest.mark.parametrize("suffix", [".safetensors", ".gguf"])
def test_vector_file_round_trip(tiny_study, tmp_path, suffix):
    experiment, path = Experiment(tiny_study), tmp_path / f"vector{suffix}"
    experiment.save_vector(InterventionSpec(method="global", layer=3, alpha=-2), path)
    [request] = experiment.plan(QUESTION, InterventionSpec(vector=path))
    assert (request.intervention.layers, request.intervention.alpha) == ((3,), 1)
    assert np.array_equal(request.intervention.vectors[0], -2 * tiny_study.steering.overall[2])
    with pytest.raises(TopovizError, match="exists already"):
        experiment.save_vector(InterventionSpec(vector=VECTOR), path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(TopovizError, match="not a readable vector file"):
        experiment.plan(QUESTION, InterventionSpec(vector=path))


def test_layer_selects_one_vector_of_a_file(experiment, tmp_path):
    path = tmp_path / "two.safetensors"
    safetensors.numpy.save_file({"layer.2": VECTOR, "layer.3": -VECTOR}, path)
    [request] = experiment.plan(QUESTION, InterventionSpec(vector=path, layer=3))
    assert np.array_equal(request.intervention.vectors, [-VECTOR])
    assert experiment.plan(QUESTION, InterventionSpec(vector=path))[0].method == "vector (2 layers)"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"neurons": [32]}, "from 0 to 31, not 32"),
        ({"neurons": [1], "layer": 5}, "from 1 to 4, not 5"),
        ({"neurons": [1], "vector": VECTOR}, "only one"),
        ({"neurons": [1], "positions": "first"}, "positions must be"),
        ({"vector": VECTOR[:5]}, "5 dimensions"),
        ({"vector": VECTOR * np.nan}, "not finite"),
        ({"vector": VECTOR, "layer": 1}, "cannot steer layer 1"),
        ({"vector": VECTOR, "project": True}, "Only an added vector"),
        ({"positive": ["Why?"], "negative": ["Why?"]}, "same mean"),
        ({"method": "learned", "layer": 3}, "cannot steer layer 3"),
        ({"method": "local"}, "depends on the question"),
        ({"layer": 2}, "Give a method"),
    ],
)
def test_invalid_export_names_its_cause(tiny_study, tmp_path, fields, message):
    with pytest.raises(TopovizError, match=message):
        Experiment(tiny_study).save_vector(InterventionSpec(**fields), tmp_path / "vector.gguf")
    assert not list(tmp_path.iterdir())


def test_invalid_generation_names_its_cause(experiment):
    with pytest.raises(TopovizError, match="no position 40"):
        experiment.generate(QUESTION, InterventionSpec(neurons=[1], positions=[40]))
    with pytest.raises(TopovizError, match="temperature above 0"):
        experiment.generate(QUESTION, samples=2)


def test_manual_examples_run(tiny_study, tiny_model, tmp_path, monkeypatch, capsys):
    text = (Path(__file__).parents[2] / "docs" / "steering.md").read_text("utf-8")
    text = re.sub(r"HuggingFaceTB/[\w-]+", tiny_model(), text)
    text = text.replace("max_new_tokens=48", "max_new_tokens=2")
    for method in Experiment.generate, Experiment.reply:
        monkeypatch.setitem(method.__kwdefaults__, "max_new_tokens", 2)
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    tiny_study.save("default", overwrite=True)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), namespace := {})
    assert set(namespace["rates"]["n"]) == {8}
    for line in re.findall(r"^topoviz (experiment .*)", text, re.MULTILINE):
        cli([*shlex.split(line), "--max-new-tokens", "2"], standalone_mode=False)
    output = capsys.readouterr().out
    assert "neurons 3, 17 clamped to 5 at the last prompt token" in output
    assert re.search(r"answers directly +\d+% \(\d+%–\d+%, n=8\)", output)
    assert '"method": "vector projected out"' in output
