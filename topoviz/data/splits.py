"""Seeded splits and samples that keep pairs and duplicates together."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from hashlib import sha256

from topoviz.data.conversation import NO_CONVERSATION, Conversation
from topoviz.data.question import Question

SPLITS = ("train", "validation", "test")


def get_duplicate_key(text: str, conversation: Conversation = NO_CONVERSATION) -> str:
    """Return the key that duplicates share: case, whitespace and a final "?" are ignored."""
    if not conversation:
        return " ".join(text.casefold().split()).rstrip("? ")
    turns = (f"{message.role} {message.content}" for message in conversation.messages)
    parts = conversation.system, conversation.context, *turns, text
    return "\n".join(map(get_duplicate_key, parts))


def sort_by_hash[T](items: Iterable[T], key: Callable[[T], str], seed: str) -> list[T]:
    """Shuffle by a seeded hash, independently of platform, library version and input order."""
    return sorted(items, key=lambda item: sha256(f"{seed}\n{key(item)}".encode()).digest())


def find_linked_groups(questions: Sequence[Question]) -> list[list[int]]:
    """Group question indices that are transitively linked by pair ID or text (union-find).

    The conversation is ignored, so that no question's text occurs in two splits.
    """
    parents = list(range(len(questions)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_indices: dict[tuple[str, str], int] = {}
    for index, question in enumerate(questions):
        for link in ("text", get_duplicate_key(question.text)), ("pair", question.pair):
            if link[1]:
                parents[find_root(index)] = find_root(first_indices.setdefault(link, index))
    members = defaultdict(list)
    for index in range(len(questions)):
        members[find_root(index)].append(index)
    return list(members.values())


def assign_splits(
    questions: Sequence[Question], validation_fraction: float = 0.16, test_fraction: float = 0.2
) -> list[Question]:
    """Stratify by label and subtype. A linked group inherits any member's preassigned split."""
    splits = [""] * len(questions)
    strata = defaultdict(list)
    for group in _shuffle_groups(questions, "split"):
        members = [questions[index] for index in group]
        if preassigned_split := next((q.split for q in members if q.split), ""):
            for index in group:
                splits[index] = preassigned_split
        else:
            strata[_get_stratum(members)].append(group)

    # Quotas are cumulative over strata, so that many small strata still fill every split.
    fractions = {"test": test_fraction, "validation": validation_fraction}
    assigned_counts: Counter[str] = Counter()
    cumulative_count = 0
    for stratum in sorted(strata):
        cumulative_count += sum(map(len, strata[stratum]))
        for group in strata[stratum]:
            # A group goes to the first split with quota for at least half of it.
            candidates = (
                name
                for name in fractions
                if assigned_counts[name] + len(group) / 2
                <= round(fractions[name] * cumulative_count)
            )
            split = next(candidates, "train")
            assigned_counts[split] += len(group)
            for index in group:
                splits[index] = split
    return [replace(q, split=split) for q, split in zip(questions, splits, strict=True)]


def permute_splits(
    questions: Sequence[Question], allowed_splits: Sequence[tuple[str, ...]], seed: int
) -> list[Question]:
    """Permute the splits among linked groups of equal composition, which keeps every split's size.

    `allowed_splits` has the splits that each question may move between. Groups are exchanged only
    if these are equal too.
    """
    # Two datasets may use the same pair ID.
    scoped = [replace(q, pair=q.pair and f"{q.source}\n{q.pair}") for q in questions]
    keys = [
        (q.source, bool(q.ill_posed), q.subtype, allowed)
        for q, allowed in zip(questions, allowed_splits, strict=True)
    ]
    strata = defaultdict(list)
    for group in _shuffle_groups(scoped, f"split {seed}"):
        strata[tuple(sorted(keys[index] for index in group))].append(group)
    permuted = list(questions)
    for groups in strata.values():
        splits = sorted(questions[group[0]].split for group in groups)
        for group, split in zip(groups, splits, strict=True):
            for index in group:
                permuted[index] = replace(questions[index], split=split)
    return permuted


def sample_balanced(questions: Sequence[Question], size: int) -> list[Question]:
    """Sample about `size` questions, half per label, keeping groups and split proportions."""
    available_counts = Counter((q.split, bool(q.ill_posed)) for q in questions)
    quotas = {}
    for split, count in Counter(q.split for q in questions).items():
        class_quota = min(
            round(size / 2 * count / len(questions)),
            available_counts[split, True],
            available_counts[split, False],
        )
        quotas[split, True] = quotas[split, False] = class_quota
    selected_indices = []
    # The questions on one passage are a group too large to sample whole, and are not a pair.
    groups = (
        subgroup
        for group in _shuffle_groups(questions, "sample")
        for subgroup in ([[i] for i in group] if questions[group[0]].conversation else [group])
    )
    for group in groups:
        required_counts = Counter(
            (questions[index].split, bool(questions[index].ill_posed)) for index in group
        )
        if all(count <= quotas[stratum] for stratum, count in required_counts.items()):
            selected_indices += group
            for stratum, count in required_counts.items():
                quotas[stratum] -= count
    return [questions[index] for index in sorted(selected_indices)]


def _shuffle_groups(questions: Sequence[Question], seed: str) -> list[list[int]]:
    return sort_by_hash(
        find_linked_groups(questions),
        lambda group: min(get_duplicate_key(questions[index].text) for index in group),
        seed,
    )


def _get_stratum(group: Sequence[Question]) -> tuple[tuple[bool, ...], tuple[str, ...]]:
    labels, subtypes = {bool(q.ill_posed) for q in group}, {q.subtype for q in group}
    return tuple(sorted(labels)), tuple(sorted(subtypes))
