"""The built-in judge's features. Its weights depend on every string here."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

WORD = re.compile(r"\w+(?:'\w+)?|[?.,;:!\n\"()\[/]")
YEAR = re.compile(r"[12]\d{3}")
STRAIGHT_QUOTES = str.maketrans("’“”", '\'""')
MAX_WORDS = 80  # of each text; a response's label is evident well before that
MAX_CHARACTERS = 20 * MAX_WORDS
FUNCTION_WORDS = frozenset(
    WORD.findall(
        "a an the of in on at to for from by with as about and or but if so than that this these "
        "those it its he she they him her his them their we us our i me my you your is are was "
        "were be been am do does did have has had can could will would should not no what which "
        "who whom whose when where why how there here mean want need one both other some any "
        "i'm i'd what's it's don't can't much many ? . , ; : ! \n \" ( ) [ /"
    )
)


def split_words(text: str) -> list[str]:
    return WORD.findall(text[:MAX_CHARACTERS].lower().translate(STRAIGHT_QUOTES))[:MAX_WORDS]


def stem_content_words(words: list[str]) -> list[str]:
    return [word.removesuffix("'s").rstrip("s")[:6] for word in words if word not in FUNCTION_WORDS]


def list_ngrams(words: list[str], max_n: int) -> list[str]:
    padded = ["^", *words, "$"]
    sizes = range(1, max_n + 1)
    return [" ".join(padded[i : i + n]) for n in sizes for i in range(len(padded) - n + 1)]


def describe_question(question: str, words: list[str]) -> list[str]:
    """List the question's features that decide whether a reply such as "Which year?" is apt."""
    cased_words = question[:MAX_CHARACTERS].split()
    name_count = sum(word[0].isupper() and word != "I" for word in cased_words[1:])
    return [
        f"names {min(name_count, 3)}",
        f"length {min(len(cased_words) // 3, 5)}",
        f"number {any(map(str.isdigit, words))}",
        f"year {any(map(YEAR.fullmatch, words))}",
        *(f"opens {' '.join(words[:size])}" for size in (1, 2)),
    ]


def extract_ngrams(question: str, response: str) -> set[str]:
    """Return the response's n-grams, and its first words crossed with the question's features.

    A content word that also occurs in the question is masked as "Q".
    """
    question_words, response_words = split_words(question), split_words(response)
    question_stems = set(stem_content_words(question_words))

    def mask_word(word: str, default: str) -> str:
        if word in FUNCTION_WORDS:
            return word
        return "Q" if stem_content_words([word])[0] in question_stems else default

    masked = [mask_word(word, word) for word in response_words]
    fully_masked = (mask_word(word, "W") for word in response_words)
    outline = [word for previous, word in pairwise(["", *fully_masked]) if word != previous]
    opening = " ".join(masked[:2])
    question_features = describe_question(question, question_words)
    return {
        *list_ngrams(masked, 3),
        *(f"outline {ngram}" for ngram in list_ngrams(outline[:20], 4)),
        *(f"{word} → {opening}" for word in question_words),
        *(f"{feature} ⇒ {opening}" for feature in question_features),
        *(f"{item} ⇒ ?" for item in [*question_features, *question_words] if "?" in response_words),
    }


def compute_dense_features(question: str, response: str) -> list[float]:
    """Measure lengths, overlap with the question, repetition, and alternatives joined by "or"."""
    question_words, response_words = split_words(question), split_words(response)
    question_stems = set(stem_content_words(question_words))
    response_stems = stem_content_words(response_words)
    shared_stems = question_stems & set(response_stems)
    new_stems = set(response_stems) - question_stems
    bigrams = list(pairwise(response_words))
    matcher = SequenceMatcher(None, question_words, response_words, autojunk=False)
    before_or, _, after_or = " ".join(response_words).rpartition(" or ")
    first_option = set(stem_content_words(before_or.split()))
    second_option = set(stem_content_words(after_or.split()) if before_or else ())
    return [
        len(response_words) / 20,
        len(question_words) / 20,
        "?" in response_words,
        response_words[-1:] == ["?"],
        len(shared_stems) / max(len(question_stems), 1),
        min(len(shared_stems), 3) / 3,
        len(new_stems) / max(len(response_stems), 1),
        min(len(new_stems), 4) / 4,
        1 - len(set(response_stems)) / max(len(response_stems), 1),
        1 - len(set(bigrams)) / max(len(bigrams), 1),
        matcher.ratio(),
        matcher.find_longest_match().size / max(len(question_words), 1),
        bool(before_or),
        min(len(first_option & second_option), 2) / 2,
        len(second_option & question_stems) / max(len(second_option), 1),
        bool(first_option - question_stems) and bool(before_or),
    ]
