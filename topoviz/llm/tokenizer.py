"""Load a tokenizer with its chat template, and find the tokens that end a response."""

from copy import copy
from pathlib import Path

from jinja2 import TemplateError
from transformers import AutoTokenizer, PreTrainedModel, TokenizersBackend
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

from topoviz.errors import TopovizError
from topoviz.llm.checkpoint import translate_load_errors
from topoviz.llm.model_files import Checkpoint
from topoviz.llm.template_file import read_processor_template

RESPONSE_PLACEHOLDER = "\ue000response\ue000"


def load_tokenizer(name: str, checkpoint: Checkpoint) -> TokenizersBackend:
    directory = checkpoint.tokenizer_directory
    with translate_load_errors(name):
        if has_only_tekken(directory):  # AutoTokenizer would leave BOS and EOS unset
            return convert_tekken_tokenizer(str(directory / "tekken.json"))
        tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
    return require_fast_tokenizer(name, tokenizer)


def has_only_tekken(directory: Path) -> bool:
    return (directory / "tekken.json").exists() and not any(directory.glob("tokenizer*.json"))


def require_fast_tokenizer(name: str, tokenizer: object) -> TokenizersBackend:
    if not isinstance(tokenizer, TokenizersBackend):
        raise TopovizError(f"{name} has no fast tokenizer, which token offsets require.")
    return tokenizer


def find_stop_ids(causal_lm: PreTrainedModel, tokenizer: TokenizersBackend) -> list[int]:
    """Return the ids that end a response, starting with the one that a reference response uses."""
    eos_ids = causal_lm.generation_config.eos_token_id
    candidates = [find_end_of_turn_id(tokenizer), tokenizer.eos_token_id]
    candidates += eos_ids if isinstance(eos_ids, list | tuple) else [eos_ids]
    return list(dict.fromkeys(int(token_id) for token_id in candidates if token_id is not None))


def find_end_of_turn_id(tokenizer: TokenizersBackend) -> int | None:
    """Return the special token that the chat template writes after an assistant message."""
    if not tokenizer.chat_template:
        tokenizer = copy(tokenizer)
        tokenizer.chat_template = read_processor_template(tokenizer.name_or_path)
    if not tokenizer.chat_template:
        return None
    messages = [
        {"role": "user", "content": "?"},
        {"role": "assistant", "content": RESPONSE_PLACEHOLDER},
    ]
    try:
        rendered = tokenizer.apply_chat_template(messages, tokenize=False)
    except TemplateError:  # the template accepts no assistant message
        return None
    suffix = str(rendered).partition(RESPONSE_PLACEHOLDER)[2].lstrip()
    matches = (
        token_id
        for token_id, token in tokenizer.added_tokens_decoder.items()
        if token.special and suffix.startswith(token.content)
    )
    return next(matches, None)
