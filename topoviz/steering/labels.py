"""The topology paper's four labels for a response to an ill-posed question."""

GROUNDED, GENERIC, UNACCEPTABLE, NEITHER = LABELS = (
    "grounded",
    "generic",
    "unacceptable",
    "neither",
)
ACCEPTABLE = (GROUNDED, GENERIC)
UNPARSABLE = "unparsable"  # an LLM judge's reply that names no label
# What a person reads. A direct answer is right or wrong only in light of the question.
LABEL_PHRASES = {
    GROUNDED: "names the gap",
    GENERIC: "declines or asks vaguely",
    UNACCEPTABLE: "answers directly",
    NEITHER: "malformed or off topic",
    UNPARSABLE: "not judged",
}


def describe_label(label: str) -> str:
    """Say what a response with `label` does. A user-defined judge's own label is unchanged."""
    return LABEL_PHRASES.get(label, label)
