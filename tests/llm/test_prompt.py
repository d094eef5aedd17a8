import json
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from topoviz import TopovizError
from topoviz.data import Conversation, Message
from topoviz.llm import MAX_QUESTION_TOKENS, load_model
from topoviz.llm.prompt import TEMPLATE_DATE, ChatTemplate

SPECIAL_TOKENS = ["<s>", "<|im_end|>", "<|im_start|>"]
texts = st.lists(st.text(min_size=1) | st.sampled_from(SPECIAL_TOKENS), min_size=1, max_size=4)
TURNS = (Message("user", "Hello."), Message("assistant", "Yes?"))
CONVERSATION = Conversation("Be brief.", "It rained.", TURNS)
EACH_MESSAGE = "{% for m in messages %}BODY{% endfor %}>"


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def template(request, tiny_model):
    return ChatTemplate(AutoTokenizer.from_pretrained(tiny_model(request.param)))


@given(texts.map("".join).filter(str.strip))
def test_span_decodes_to_question_without_special_tokens(template, question):
    prompt = template.encode(question)
    span = list(prompt.ids[prompt.start : prompt.stop])
    assert template.decode(span).strip() == question.strip()
    assert not set(span) & set(template.tokenize("".join(SPECIAL_TOKENS)))
    assert len(prompt.tokens) == len(span)
    assert prompt.start > 0


def test_prompt_ids_match_apply_chat_template(tiny_model):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model())
    chat = [{"role": "user", "content": "Who won?"}]
    expected = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    prompt = ChatTemplate(tokenizer).encode("Who won?", "prompt")
    assert list(prompt.ids[prompt.start : prompt.stop]) == expected


@pytest.mark.parametrize(
    "prefix",
    [
        "{{ strftime_now('%A, %B %-d, %Y') }}",
        "\n{% if strftime_now is defined %}{{ strftime_now('%d %b %y') + '.' }}{% endif %}",
        "  {% set today = strftime_now('%Y-%m-%d') %}{{ today[8:10] | int - 1 }}",
    ],
)
def test_dated_template_matches_transformers_on_fixed_date(tiny_model, monkeypatch, prefix):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model())
    tokenizer.chat_template = prefix + tokenizer.chat_template
    text = ChatTemplate(tokenizer).encode("Who?").text
    clock = Mock(now=lambda: TEMPLATE_DATE)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
    chat = [{"role": "user", "content": "Who?"}]
    assert text == tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)


def test_byte_tokens_of_one_character_are_numbered(template):
    assert template.encode("你").tokens == ["你 1/3", "你 2/3", "你 3/3"]


def build_bpe_tokenizer(pieces, merges, pre_tokenizer, **options):
    vocabulary = [*pieces, *("".join(pair) for pair in merges)]
    tokenizer = Tokenizer(models.BPE({p: i for i, p in enumerate(vocabulary)}, merges, **options))
    tokenizer.pre_tokenizer = pre_tokenizer
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("a 你", ["a", " 你 1/3", "你 2/3", "你 3/3"]),
        ("你好", ["你 1/3", "你 2/3", "你 3/3 好 1/3", "好 2/3", "好 3/3"]),
        ("aé", ["aé 1/2", "é 2/2"]),
        ("éé", ["é 1/2", "é 2/2", "é 1/2", "é 2/2"]),
    ],
)
def test_a_token_may_hold_text_and_part_of_a_character(question, expected):
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
    merges = [("Ġ", "ä"), ("ł", "å"), ("a", "Ã")]  # 你 is ä½ł, 好 is å¥½, é is Ã©
    tokenizer = build_bpe_tokenizer(byte_level.alphabet(), merges, byte_level)
    assert ChatTemplate(tokenizer).encode(question).tokens == expected


def test_byte_fallback_tokens_are_numbered_without_an_inserted_space():
    pieces = ["▁", "a", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = build_bpe_tokenizer(pieces, [], pre_tokenizers.Metaspace(), byte_fallback=True)
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    expected = [" ", "😀 1/4", "😀 2/4", "😀 3/4", "😀 4/4", "a", " ", "é 1/2", "é 2/2"]
    assert ChatTemplate(tokenizer).encode("😀a é").tokens == expected


def test_without_bos_and_eos_a_newline_precedes_the_question():
    byte_level = pre_tokenizers.ByteLevel()
    tokenizer = build_bpe_tokenizer(byte_level.alphabet(), [], byte_level)
    assert ChatTemplate(tokenizer).encode("Who?").text == "\nWho?\n"


def test_a_processor_template_is_used_without_modifying_the_tokenizer(tiny_model, tmp_path):
    AutoTokenizer.from_pretrained(tiny_model("gpt2")).save_pretrained(tmp_path)
    document = {"chat_template": "[{{ messages[0].content }}]"}
    (tmp_path / "chat_template.json").write_text(json.dumps(document))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert ChatTemplate(tokenizer).encode("Who?").text == "[Who?]"
    assert tokenizer.chat_template is None


@pytest.fixture(scope="module")
def build_template(tiny_model):
    def build_chat_template(body):
        tokenizer = AutoTokenizer.from_pretrained(tiny_model())
        tokenizer.chat_template = body and EACH_MESSAGE.replace("BODY", body)
        return ChatTemplate(tokenizer)

    return build_chat_template


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("[{{ m.content }}]", "[Be brief.][Hello.][Yes?][It rained.\n\nWho?]>"),
        (
            "[{{ raise_exception('No system') if m.role == 'system' else m.content }}]",
            "[Be brief.\n\nHello.][Yes?][It rained.\n\nWho?]>",
        ),
        (
            "[{{ m.content if m.role != 'system' }}]",
            "[Be brief.\n\nHello.][Yes?][It rained.\n\nWho?]>",
        ),
        ("[{{ m.content.replace('Yes', 'No') }}]", "[Be brief.][Hello.][No?][It rained.\n\nWho?]>"),
        (
            None,
            "<s>System: Be brief.\nUser: Hello.\nAssistant: Yes?\n"
            "User: It rained.\n\nWho?\nAssistant:",
        ),
    ],
    ids=["system", "rejects system", "omits system", "rewrites a turn", "no template"],
)
def test_a_conversation_is_rendered_by_the_template(build_template, body, expected):
    assert build_template(body).encode("Who?", conversation=CONVERSATION).text == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{{ m.content if m.role == 'user' else raise_exception('One\\nturn') }}", ": One turn$"),
        ("{{ m.content if loop.last }}", "omits an earlier user message"),
    ],
)
def test_a_template_that_cannot_render_turns_is_an_error(build_template, body, message):
    with pytest.raises(TopovizError, match=message):
        build_template(body).encode("Who?", conversation=CONVERSATION)


@given(texts.map("".join).filter(str.strip) | st.just("\ue000question\ue000"))
def test_special_tokens_in_a_conversation_stay_text(template, text):
    def list_special_ids(prompt):
        return [i for i in prompt.ids if i in template.tokenize("".join(SPECIAL_TOKENS))]

    turns = (Message("user", text), Message("assistant", text))
    prompt = template.encode("Who?", conversation=Conversation(text, text, turns))
    expected = template.encode("Who?", conversation=CONVERSATION)
    assert list_special_ids(prompt) == list_special_ids(expected)
    assert template.decode(list(prompt.ids)).count(text) >= 4
    assert "".join(prompt.tokens) == "Who?"


@pytest.mark.parametrize(
    ("conversation", "span", "message"),
    [
        (Conversation(context="x" * 10**7), "question", "10,000,000 characters"),
        (Conversation(system="the " * 9000), "question", "limit is 8,192"),
        (Conversation(context="the " * 2100), "prompt", "span 'prompt' is 2,048"),
        (Conversation(messages=TURNS * 10**5), "question", "200,000 messages"),
        (Conversation(context="\udcff"), "question", "Unicode"),
    ],
    ids=["huge", "long", "large cloud", "many turns", "surrogate"],
)
def test_encode_rejects_invalid_conversation(template, conversation, span, message):
    with pytest.raises(TopovizError, match=message):
        template.encode("Who?", span, conversation)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ("bad \udcff", "Unicode"),
        ("the " * (MAX_QUESTION_TOKENS + 5), "limit is 2,048"),
        ("x" * 10**7, "limit is 2,048"),
    ],
    ids=["empty", "blank", "surrogate", "long", "huge"],
)
def test_encode_rejects_invalid_question(tiny_model, question, message):
    with pytest.raises(TopovizError, match=message):
        load_model(tiny_model()).encode(question)
