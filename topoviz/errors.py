"""The error that users see, and the remedies whose wording depends on the interface."""

import re
from enum import Enum


class TopovizError(Exception):
    """An error that the user can correct. Its message is one line that names the cause."""


class Remedy(Enum):
    """An action in two wordings: for the command line and Python, and for the dashboard.

    A message embeds the first wording, and `reword_for_dashboard` substitutes the second. This
    works on strings, because messages are wrapped, stored and passed between processes as text.
    `{}` stands for the one argument of `format`.
    """

    DOWNLOAD_DATASET = "Run `topoviz download {}`", "Download {} under Studies › Datasets"
    REPLACE_DATASET = (
        "Run `topoviz download {}` to replace them",
        "Delete them, then download {} under Studies › Datasets",
    )
    CHOOSE_COLUMN = "Choose one with `--column {}=NAME`", "Choose one in the column menus"
    IGNORE_MESSAGES = (
        "ignore the column with `--column messages=`",
        "set Messages to “(no column)”",
    )
    IGNORE_QUESTION_OR_MESSAGES = (
        "Ignore one with `--column question=` or `--column messages=`",
        "Set Question or Messages to “(no column)”",
    )
    FIT_STEERING = (
        "Fit it again without --no-steering",
        "Fit it again with “Fit steering too”, under Studies › Fit a study",
    )
    INDUCE_EXAMPLES = (
        "Fit with --induce",
        "Fit with “Induce examples”, under Studies › Fit a study,",
    )
    WIDEN_DTYPE = "Use --dtype float32 or bfloat16", "Set Dtype to float32 or bfloat16"
    REDUCE_MEMORY = (
        "Try --dtype bfloat16, --device auto for several GPUs",
        "Try Dtype bfloat16, Device auto for several GPUs",
    )
    LOCATE_MODEL = (
        "Give that directory with --model, or with load_study(model=...)",
        "Enter that directory under “Device and dtype” in the sidebar",
    )
    LOG_IN = "run `hf auth login`", "sign in to Hugging Face on this machine"
    DOWNLOAD_MODEL = "run `hf download {}` elsewhere", "download {} on another machine"

    def format(self, argument: str = "") -> str:
        """Return the wording for the command line and Python."""
        return str(self.value[0].format(argument))


def reword_for_dashboard(message: str) -> str:
    """Replace each `Remedy` in `message` by its dashboard wording, and leave all other text."""
    # The longest is first, because one wording may start with another.
    for remedy in sorted(Remedy, key=lambda remedy: -len(remedy.value[0])):
        original, replacement = remedy.value
        pattern = re.escape(original).replace(re.escape("{}"), "([^`]{1,500})")
        message = re.sub(pattern, replacement.replace("{}", r"\1"), message)
    return message
