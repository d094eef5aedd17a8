"""Batched, steered decoding against stock transformers, on every architecture."""

from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.mark.parametrize("span", ["question", "prompt"])
def test_batch_of_different_interventions_matches_reference(
    model, reference, questions, generate_responses, build_intervention, span
):
    prompts = [model.encode(question, span) for question in questions]
    interventions = [
        None,
        build_intervention(1),
        build_intervention(2, layer=3),
        build_intervention(3, has_low_rank=True),
        build_intervention(4),
    ]
    expected = reference.generate_responses(model, prompts, interventions)
    assert generate_responses(model, prompts, interventions) == expected
    assert generate_responses(model, prompts, [None] * 5) != expected


@pytest.mark.parametrize("span", ["question", "prompt"])
def test_deduplicated_rows_match_reference(
    model, reference, questions, generate_responses, build_intervention, span
):
    # With a small alpha, rows stay equal for some steps; with a large one they diverge at once.
    grid = [build_intervention(0, layer, alpha) for layer in (2, 3) for alpha in (0, 0.1, 0.5, 3)]
    rows = [
        (model.encode(question, span), intervention)
        for question in questions[:2]
        for intervention in (None, *grid)
    ]
    prompts, interventions = zip(*rows, strict=True)
    expected = reference.generate_responses(model, prompts, interventions)
    assert generate_responses(model, prompts, interventions) == expected
    assert 2 < len(set(expected)) < len(rows)


def test_finished_rows_do_not_affect_other_rows(
    model, reference, questions, generate_responses, build_intervention, monkeypatch
):
    monkeypatch.setattr(model, "stop_ids", list(range(0, 1500, 5)))
    prompts = [model.encode(question) for question in questions] * 2
    interventions = [build_intervention(seed, alpha=0.3) for seed in range(10)]
    expected = reference.generate_responses(model, prompts, interventions, 12)
    assert generate_responses(model, prompts, interventions, 12) == expected
    assert all(generate_responses(model, prompts, interventions, 12, min_new_tokens=12))


def test_zero_alpha_is_unsteered_and_first_token_is_steered(
    model, questions, generate_responses, build_intervention
):
    interventions = [
        None,
        build_intervention(0, alpha=0, has_low_rank=True),
        build_intervention(0, alpha=50),
    ]
    prompts = [model.encode(questions[0])] * 3
    unsteered, zero_alpha, _ = generate_responses(model, prompts, interventions)
    assert zero_alpha == unsteered
    unsteered, _, steered = generate_responses(model, prompts, interventions, max_new_tokens=1)
    assert steered != unsteered


def test_concurrent_generation_matches_sequential(
    model, questions, generate_responses, build_intervention
):
    def generate_row(row):
        return generate_responses(model, [model.encode(questions[row])], [build_intervention(row)])

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(generate_row, range(5))) == [generate_row(row) for row in range(5)]
