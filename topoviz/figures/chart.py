"""The return type of every plot function, and the provenance that every export records."""

import re
from dataclasses import dataclass, field, fields, replace

import msgspec
import plotly.graph_objects as go

from topoviz.data.conversation import NO_CONVERSATION, Conversation
from topoviz.detection.protocol import FitProtocol
from topoviz.figures.aliases import Row
from topoviz.figures.sanitize import ABSOLUTE_PATH_PREFIX, replace_surrogates, strip_model_path
from topoviz.llm.hub import find_model_directory
from topoviz.study import Study
from topoviz.topology import Space

# Characters of each text field in a footer. A CSV holds the whole text.
MAX_FOOTER_LENGTHS = {"question": 200, "system": 80, "context": 80, "messages": 80}
SPACE_NOTES: dict[str, str] = {
    Space.METRIC: "In the metric trained on labels.",
    Space.UNIT: "On hidden states of unit length.",
    Space.PAPER: "In the paper's space.",
}


@dataclass(frozen=True, eq=False)
class Chart:
    title: str  # plain text, as is the caption: neither is parsed as markup
    caption: str  # one line on how to read the figure
    figure: go.Figure
    rows: list[Row]  # the plotted data, for CSV export
    space: str = ""  # empty unless the figure shows persistence

    def with_space(self, space: str) -> Chart:
        """Return this chart with `space` in its caption, and in the provenance of its exports."""
        return replace(self, caption=f"{self.caption} {SPACE_NOTES[space]}", space=str(space))


@dataclass(frozen=True)
class Provenance:
    model: str
    revision: str
    study: str  # empty for a figure that has no study, as is `seed`
    layer: int | str
    span: str
    seed: int | str
    space: str = field(default="", kw_only=True)  # empty unless the figure shows persistence
    protocol: str = field(default="", kw_only=True)  # empty under the standard protocol
    question: str = ""  # empty unless the figure shows a single question
    conversation: Conversation = NO_CONVERSATION  # what precedes `question`

    def __and__(self, other: Provenance) -> Provenance:
        """Merge the provenances of a figure that shows two studies."""
        pairs = zip(self._get_scalars().values(), other._get_scalars().values(), strict=True)
        model, revision, study, layer, span, seed, space, _, question = (
            str(a) if a == b else f"{a} and {b}" for a, b in pairs
        )
        conversation = self.conversation or other.conversation
        protocols = [side.protocol or FitProtocol.STANDARD for side in (self, other)]
        protocol = self.protocol if self.protocol == other.protocol else " and ".join(protocols)
        return Provenance(
            model,
            revision,
            study,
            layer,
            span,
            seed,
            question,
            conversation,
            space=space,
            protocol=protocol,
        )

    def with_space(self, space: str) -> Provenance:
        """Return this provenance with `space`, unless `space` is empty."""
        return replace(self, space=str(space) or self.space)

    def _get_scalars(self) -> dict[str, int | str]:
        names = (item.name for item in fields(self) if item.name != "conversation")
        return {name: getattr(self, name) for name in names}

    def to_dict(self) -> dict[str, int | str]:
        """Return the non-empty fields as CSV columns, without the absolute paths in `model`."""
        messages = replace_surrogates(msgspec.to_builtins(self.conversation.messages))
        columns = self._get_scalars() | {
            "model": " and ".join(map(strip_model_path, self.split_models())),
            "system": self.conversation.system,
            "context": self.conversation.context,
            "messages": msgspec.json.encode(messages).decode() if messages else "",
        }
        return {name: value for name, value in columns.items() if value != ""}

    def to_footer_dict(self) -> dict[str, int | str]:
        """Return the fields of `to_dict`, each shortened to its `MAX_FOOTER_LENGTHS`."""
        columns = self.to_dict()
        if turns := self.conversation.messages:
            columns["messages"] = " / ".join(f"{turn.role}: {turn.content}" for turn in turns)
        for name in columns.keys() & MAX_FOOTER_LENGTHS:
            columns[name] = shorten_text(str(columns[name]), MAX_FOOTER_LENGTHS[name])
        return columns

    def split_models(self) -> list[str]:
        """Split `model` into its one or two models. A directory name may contain " and "."""
        models = re.split(f" and (?={ABSOLUTE_PATH_PREFIX})", self.model)
        if len(models) == 1 and " and " in self.revision:  # the second is a Hub id
            return self.model.rsplit(" and ", 1)
        return models

    def __str__(self) -> str:
        return " · ".join(f"{name} {value}" for name, value in self.to_footer_dict().items())


def shorten_text(text: str, max_length: int) -> str:
    """Elide the middle of `text`, because a question often follows a long preamble."""
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[-half:]}"


def build_provenance(
    study: Study,
    layer: int | str | None = None,
    question: str = "",
    conversation: Conversation = NO_CONVERSATION,
) -> Provenance:
    """Describe a figure of `study`. `layer` is a number or "all"; the default is the study's."""
    settings = study.settings
    return Provenance(
        strip_model_path(settings.model),
        settings.revision or f"weights {settings.weights}",
        study.name,
        layer or settings.layer,
        settings.span,
        settings.seed,
        question,
        conversation,
        protocol="" if settings.protocol == FitProtocol.STANDARD else settings.protocol,
    )


def build_model_provenance(
    model_name: str,
    layer: int | str,
    question: str,
    conversation: Conversation = NO_CONVERSATION,
    span: str = "question",
) -> Provenance:
    """Describe a figure that has no study. The revision is that of the model's Hub snapshot."""
    directory = find_model_directory(model_name)
    revision = directory.name if directory and directory.parent.name == "snapshots" else ""
    model = strip_model_path(model_name)
    return Provenance(model, revision, "", layer, span, "", question, conversation)
