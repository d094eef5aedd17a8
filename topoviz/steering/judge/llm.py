"""An LLM as the judge: at an OpenAI-compatible endpoint, or a local model."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

from topoviz.data import decode_text
from topoviz.detection.baselines import fill_template
from topoviz.errors import TopovizError
from topoviz.llm import load_model
from topoviz.progress import ignore_progress
from topoviz.steering.labels import GENERIC, LABELS, UNPARSABLE
from topoviz.steering.reasoning import split_reasoning
from topoviz.steering.requests import build_prompt_request
from topoviz.steering.responses import generate_responses
from topoviz.storage.disk_cache import read_text_entry, try_write_text_entry
from topoviz.storage.hashing import compute_digest
from topoviz.storage.paths import get_cache_directory

MAX_RETRIES = 4
MAX_CONCURRENT_REQUESTS = 8
TIMEOUT_SECONDS = 120
LOCAL_MAX_NEW_TOKENS = 96
# The topology paper appends "_acceptable" to two labels; the neuron paper has only "acceptable".
LABEL = rf"({'|'.join(LABELS)}|acceptable)(?:[_ -]acceptable)?(?![a-z])"
LABEL_PATTERNS = (  # from the most explicit to the least
    rf"<label>\W*{LABEL}",
    rf"(?:\A|\n)[^\w\n]*(?:(?:label|class)\W+)?{LABEL}\W*\Z",  # alone on the last line
    rf"(?:label|class)[^\w\n:]*:\W*{LABEL}",
    rf"\A\W*{LABEL}[^\w\n]*\n",  # alone on the first line
    rf"(?<!/)label\W+(?:is\W+)?{LABEL}",
)


def read_rubric(path: Path | None) -> str:
    path = path or Path(__file__).with_name("rubric.txt")
    rubric = decode_text(path.read_bytes(), path.name).replace("\r\n", "\n")
    rubric = rubric.replace("{QUESTION}", "{question}").replace("{RESPONSE}", "{response}")
    if "{question}" not in rubric or "{response}" not in rubric:
        raise TopovizError(f"{path} must contain the placeholders {{question}} and {{response}}.")
    return rubric


def parse_label(reply: str) -> str:
    """Return the last label of the first of `LABEL_PATTERNS` that matches the reply's answer."""
    answer = split_reasoning(reply)[1].strip().lower()
    for pattern in LABEL_PATTERNS:
        if matches := re.findall(pattern, answer):
            return GENERIC if matches[-1] == "acceptable" else str(matches[-1])
    return UNPARSABLE


def classify_responses(
    model: str,
    url: str | None,
    rubric: str,
    questions: Sequence[str],
    responses: Sequence[str],
    device: str | None = None,
    dtype: str | None = None,
) -> list[str]:
    pairs = zip(questions, responses, strict=True)
    prompts = [
        fill_template(rubric, question=question, response=response) for question, response in pairs
    ]
    replies = (
        query_endpoint(model, url, prompts)
        if url
        else query_local_model(model, prompts, device, dtype)
    )
    return [parse_label(reply) for reply in replies]


def query_local_model(
    model: str, prompts: Sequence[str], device: str | None, dtype: str | None
) -> list[str]:
    requests = [build_prompt_request(prompt) for prompt in prompts]
    return generate_responses(
        load_model(model, device=device, dtype=dtype),
        requests,
        "question",
        ignore_progress,
        "Judging",
        LOCAL_MAX_NEW_TOKENS,
    )


def extract_text(content: object) -> str:
    """Return the text of a reply's `content`, which may be a string, a list of parts or null."""
    if isinstance(content, list):
        return "".join(map(extract_text, content))
    if isinstance(content, dict) and content.get("type", "text") == "text":
        return extract_text(content.get("text"))
    return content if isinstance(content, str) else ""


def query_endpoint(model: str, url: str, prompts: Sequence[str]) -> list[str]:
    from openai import OpenAI, OpenAIError

    # The client requires a key; local servers do not.
    key = os.environ.get("OPENAI_API_KEY") or "none"
    client = OpenAI(base_url=url, api_key=key, max_retries=MAX_RETRIES, timeout=TIMEOUT_SECONDS)

    def request_reply(prompt: str) -> str:
        path = get_cache_directory() / "verdicts" / compute_digest(url, model, prompt)
        if not (text := read_text_entry(path)):
            reply = client.chat.completions.create(
                model=model, messages=[{"role": "user", "content": prompt}]
            )
            try:  # the client does not validate replies
                text = extract_text(reply.choices[0].message.content)
            except AttributeError, LookupError, TypeError:
                raise TopovizError(
                    f"{url} does not answer as an OpenAI-compatible endpoint."
                ) from None
            if text:  # an empty reply is requested again in the next run
                try_write_text_entry(path, text)
        return text

    try:
        with client, ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            return list(pool.map(request_reply, prompts))
    except OpenAIError as error:
        # The server's own message is omitted, because some servers repeat the API key in it.
        cause = getattr(error, "status_code", None) or type(error).__name__
        advice = (
            "Its rate limit or quota is exceeded: try again later."
            if cause == HTTPStatus.TOO_MANY_REQUESTS
            else "Check the address, the model's name and OPENAI_API_KEY."
        )
        raise TopovizError(
            f"The judge at {url} failed ({cause}). {advice} Verdicts so far are kept."
        ) from None
