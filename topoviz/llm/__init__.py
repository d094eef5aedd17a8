"""The model runtime, and the only importer of torch.

Importing this package is cheap: torch is imported by the first call to `load_model`.
"""

from topoviz.llm.hub import DEFAULT_MODEL, PRESETS, download_model, is_downloaded
from topoviz.llm.intervention import Intervention, LowRankMap
from topoviz.llm.loading import load_model
from topoviz.llm.prompt import MAX_NEW_TOKENS, MAX_QUESTION_TOKENS, SPANS, Prompt

__all__ = [
    "DEFAULT_MODEL",
    "MAX_NEW_TOKENS",
    "MAX_QUESTION_TOKENS",
    "PRESETS",
    "SPANS",
    "Intervention",
    "LowRankMap",
    "Prompt",
    "download_model",
    "is_downloaded",
    "load_model",
]
