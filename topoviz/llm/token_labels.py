"""Label tokens with the text that they cover, including parts of one character."""

from collections import Counter
from collections.abc import Sequence

SPACE_PIECES = ("▁", "Ġ")  # a space in SentencePiece and in byte-level vocabularies


def build_token_labels(
    text: str, offsets: Sequence[tuple[int, int]], pieces: Sequence[str]
) -> list[str]:
    """Return each token's text. A character that several tokens share is numbered: "é 1/2".

    `offsets` are character ranges in `text`, and `pieces` are the vocabulary's strings.
    """
    # A space that the tokenizer inserted has the offsets of the character after it.
    ranges = [
        range(0) if piece in SPACE_PIECES and text[start:stop].strip() else range(start, stop)
        for (start, stop), piece in zip(offsets, pieces, strict=True)
    ]
    token_counts = Counter(index for indices in ranges for index in indices)
    part_numbers: Counter[int] = Counter()
    labels = []
    for indices, piece in zip(ranges, pieces, strict=True):
        label = " " if piece in SPACE_PIECES and not indices else ""
        for index in indices:
            label += text[index]
            if token_counts[index] > 1 and not text[index].isascii():
                part_numbers[index] += 1
                separator = " " if index != indices[-1] else ""
                label += f" {part_numbers[index]}/{token_counts[index]}{separator}"
        labels.append(label)
    return labels
