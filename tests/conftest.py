"""Tiny random-weight models, and small studies fitted on them. Nothing here is downloaded."""

from functools import cache
from itertools import groupby

import pytest
from hypothesis import settings

import topoviz
from topoviz.data import load_dataset, to_csv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")

FAMILIES = ("llama", "mistral", "gemma", "qwen2", "gpt2")
VISION_SIZE_KEYS = ("hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers")
CHAT_TEMPLATE = (
    "<s><|im_start|>system\nBe helpful.<|im_end|>\n{% for m in messages %}<|im_start|>"
    "{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    """Keep tests from reading or writing the user's cache and datasets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOPOVIZ_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TOPOVIZ_DATA", raising=False)
        yield


def build_tokenizer(chat):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    bpe = ByteLevelBPETokenizer()
    texts = [question.text for question in load_dataset("starter")]
    specials = ["<s>", "<|im_start|>", "<|im_end|>"]
    bpe.train_from_iterator(texts, 1500, show_progress=False, special_tokens=specials)
    return PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer,
        bos_token="<s>",
        eos_token="<|im_end|>",
        chat_template=CHAT_TEMPLATE if chat else None,
    )


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """tiny_model(family, seed=0, **config) returns the directory of a four-layer model."""

    @cache
    def build_model(family="llama", seed=0, **overrides):
        import torch
        from transformers import AutoConfig, AutoModelForCausalLM

        tokenizer = build_tokenizer(chat=family != "gpt2")
        options = {
            "vocab_size": len(tokenizer),
            "max_position_embeddings": 4096,
            "initializer_range": 0.2,
            "bos_token_id": tokenizer.bos_token_id,
            "eos_token_id": tokenizer.eos_token_id,
            "hidden_size": 32,
            "num_hidden_layers": 4,
            "num_attention_heads": 4,
        }
        if family not in ("gpt2", "bloom", "falcon"):
            options |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
        options |= {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in overrides.items()
        }
        if family == "gemma3":  # a multimodal model, whose configuration wraps the text model's
            vision_options = {key: options[key] for key in VISION_SIZE_KEYS}
            options = {"text_config": options, "vision_config": vision_options}
        config = AutoConfig.for_model(family, **options)
        torch.manual_seed(seed)
        directory = tmp_path_factory.mktemp(family)
        # Saved in 16 bits like a real checkpoint, so that the packed linear layers are exercised.
        AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        return str(directory)

    return build_model


@pytest.fixture(scope="session")
def question_rows():
    """64 starter pairs of four subtypes, as the rows of a user's file."""
    pairs = [list(pair) for _, pair in groupby(load_dataset("starter"), lambda q: q.pair)]
    return [
        {
            "question": q.text,
            "ill_posed": int(q.ill_posed),
            "subtype": q.subtype,
            "pair": q.pair,
            "clarification": q.clarification,
        }
        for subtype in ("polysemy", "what", "when", "where")
        for pair in [pair for pair in pairs if pair[0].subtype == subtype][:16]
        for q in pair
    ]


@pytest.fixture(scope="session")
def question_file(question_rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "mine.csv"
    path.write_bytes(to_csv(question_rows))
    return path


@pytest.fixture(scope="session")
def tiny_study(tiny_model, question_file):
    """Saved as `tiny`. A random model never abstains, so its examples are induced."""
    topoviz.fit_study(question_file, tiny_model(), induce=True).save("tiny")
    return topoviz.load_study("tiny")
