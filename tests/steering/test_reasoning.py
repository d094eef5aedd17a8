"""A reasoning model's reasoning is kept apart from its answer, and is never judged."""

from types import SimpleNamespace

import pytest
from transformers import AutoTokenizer

from topoviz.llm.prompt import ChatTemplate
from topoviz.steering import GenerationRequest
from topoviz.steering.judge import load_judge
from topoviz.steering.reasoning import split_reasoning
from topoviz.steering.responses import stream_responses
from topoviz.study.labelling import label_responses

QUESTION, REASONING, ANSWER = "Who won the final?", "Spain won it.", "Which final do you mean?"
CHANNELS = "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}"
FORMATS = [
    "<think>\n{}\n</think>\n\n{}",
    "[THINK]{}[/THINK]{}",
    "<|channel>thought\n{}<channel|>{}",
    CHANNELS,
]


@pytest.mark.parametrize("layout", [*FORMATS, "{}</think>{}", "analysis{}assistantfinal{}"])
def test_only_the_answer_is_judged(layout):
    response = layout.format(REASONING, ANSWER)
    assert split_reasoning(response) == (REASONING, ANSWER)
    assert load_judge().label(QUESTION, response) == ["grounded"]


@pytest.mark.parametrize("layout", FORMATS)
def test_a_partial_response_never_shows_reasoning_as_its_answer(layout):
    response = layout.format(REASONING, ANSWER)
    for length in range(response.index(REASONING), len(response)):
        assert ANSWER.startswith(split_reasoning(response[:length])[1])
    truncated = response[: response.index(REASONING)] + REASONING
    assert split_reasoning(truncated) == (REASONING, "")
    assert load_judge().label(QUESTION, truncated) == ["neither"]


@pytest.mark.parametrize("text", ["", " Spain. ", "<", "Use <think> and </think>.", "analysis of"])
def test_text_without_reasoning_is_unchanged(text):
    assert split_reasoning(text) == ("", text)


@pytest.mark.parametrize(
    ("special_tokens", "template_tail", "layout"),
    [
        (["<think>", "</think>"], "", "<think>{}</think>{}"),
        (["<think>", "</think>"], "<think>\n", "{}</think>{}"),
        (["<think>", "</think>"], "<think></think>", "<think>{}</think>{}"),
        (["<|channel|>", "<|message|>", "<|start|>", "<|end|>"], "", CHANNELS),
        (["<plan>", "</plan>"], "<plan>", "{}</plan>{}"),
    ],
    ids=["special tokens", "opened by template", "closed by template", "channels", "declared"],
)
def test_generated_reasoning_is_separated(
    tiny_model, monkeypatch, special_tokens, template_tail, layout
):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model())
    tokenizer.add_special_tokens({"extra_special_tokens": special_tokens})
    tokenizer.chat_template += template_tail
    if "<plan>" in special_tokens:
        tokenizer.response_template = {
            "fields": {"thinking": {"open": "<plan>", "close": "</plan>"}}
        }
    template = ChatTemplate(tokenizer)
    complete = layout.format(REASONING, f"{ANSWER}<s>")
    texts = [complete, complete.partition(REASONING)[0] + REASONING]
    step = {row: (template.decode(template.tokenize(text)), True) for row, text in enumerate(texts)}
    monkeypatch.setattr("topoviz.llm.generation.generate", lambda *_: [step])
    model = SimpleNamespace(encode=lambda text, *_, **__: template.encode(text))
    requests = [GenerationRequest(QUESTION, "none")] * 2
    [responses] = stream_responses(model, requests, "question", 8)
    answers = label_responses(requests, [text for text, _ in responses.values()])
    assert [(answer.reasoning, answer.response, answer.label) for answer in answers] == [
        (REASONING, ANSWER, "grounded"),
        (REASONING, "", "neither"),
    ]
