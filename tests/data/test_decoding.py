import random

import pytest

from topoviz.data import decode_text
from topoviz.detection.baselines import load_prompts
from topoviz.errors import TopovizError

WESTERN_TEXT = "question\r\nOù est le café ?\r\nWhat’s “it”, and does it cost €5?\r\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]
)
@pytest.mark.parametrize("repeat_count", [1, 1000])
def test_decode_text_supports_encoding(encoding, repeat_count):
    text = WESTERN_TEXT * repeat_count
    assert decode_text(text.encode(encoding), "q.csv") == text


@pytest.mark.parametrize(
    "text", ["", "Who?", "谁赢了？", "これは何ですか？", "Who 🎉🎉 won?", "# coding: cp1252\nOù?"]
)
def test_short_utf8_is_decoded(text):
    assert decode_text(text.encode(), "q.txt") == text


def test_random_utf8_is_decoded_exactly_or_rejected():
    generator = random.Random(0)
    for _ in range(300):
        text = "".join(generator.choices("?!.,;-#@é谁😀“” aB\n", k=generator.randint(1, 12)))
        try:
            decoded = decode_text(text.encode(), "q.txt")
        except TopovizError:
            continue
        assert decoded == text


@pytest.mark.parametrize("size", [64, 200, 10_000])
def test_binary_content_is_rejected(size):
    for content in [bytes(size), *(random.Random(seed).randbytes(size) for seed in range(10))]:
        with pytest.raises(TopovizError, match=r"q\.csv: not recognised"):
            decode_text(content, "q.csv")


def test_load_prompts_accepts_utf16(tmp_path):
    (path := tmp_path / "prompts.toml").write_text('zero-shot = "Où ?"\n', "utf-16")
    assert load_prompts(path)["zero-shot"] == "Où ?"
