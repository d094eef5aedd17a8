import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import topoviz
from topoviz import TopovizError
from topoviz.data import load_questions, to_csv
from topoviz.detection import encoder_training
from topoviz.detection.experiments import UNSEEN_SOURCE
from topoviz.figures.detection.verdict import describe_reliability
from topoviz.llm.model import LanguageModel
from topoviz.storage.archive import encode_archive
from topoviz.study.evaluation.aggregates import compute_atlas, compute_subtype_curves
from topoviz.study.evaluation.comparisons import add_baselines, evaluate_transfer


def encode_fitted_parameters(study):
    contents = study.contents
    train = contents.results["binary"].task.split.train
    parts = contents.projection, contents.scaler, contents.detectors, contents.steering
    space = contents.metric_space
    descriptors = contents.descriptors[train], space.descriptors[train]
    return encode_archive([*parts, contents.neurons.selected, space.metric, *descriptors])


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_fitted_parameters_do_not_depend_on_test_data(family, tiny_model, question_file, tmp_path):
    def fit_with_test_rows(get_overrides):
        rows = [
            {"question": q.text, "ill_posed": q.ill_posed, "subtype": q.subtype, "split": q.split}
            | {"clarification": q.clarification}
            | (get_overrides(q) if q.split == "test" else {})
            for q in load_questions([question_file])
        ]
        (tmp_path / "questions.csv").write_bytes(to_csv(rows))
        return topoviz.fit_study(tmp_path / "questions.csv", tiny_model(family), induce=True)

    before = fit_with_test_rows(lambda q: {})
    after = fit_with_test_rows(lambda q: {"question": q.text[::-1], "ill_posed": not q.ill_posed})
    assert encode_fitted_parameters(before) == encode_fitted_parameters(after)
    assert before.evaluate() != after.evaluate()


def test_inference_matches_the_stored_features_and_probabilities(tiny_study):
    texts = [question.text for question in tiny_study.questions]
    verdicts = tiny_study.score(texts)
    stored = tiny_study.contents
    np.testing.assert_allclose([v.p_ill_posed for v in verdicts], stored.p_ill_posed, atol=1e-3)
    for row in range(0, len(texts), 20):
        analysis = tiny_study.analyze(texts[row])
        np.testing.assert_allclose(analysis.descriptors, stored.descriptors[row], rtol=1e-3)
        assert analysis.p_ill_posed == pytest.approx(verdicts[row].p_ill_posed, abs=1e-4)
        assert analysis.isolated_word == verdicts[row].isolated_word
        assert analysis.isolated_word in texts[row]
        expected = stored.get_descriptors("metric").values[row]
        np.testing.assert_allclose(analysis.to_space("metric").descriptors, expected, rtol=3e-3)


def test_scores_are_those_of_the_stored_verdicts(tiny_study):
    [score] = [s for s in tiny_study.evaluate() if (s.task, s.detector) == ("binary", "combined")]
    pairs = zip(tiny_study.questions, tiny_study.contents.p_ill_posed, strict=True)
    is_correct = [(p > 0.5) == q.ill_posed for q, p in pairs if q.split == "test"]
    assert (score.n, score.accuracy) == (len(is_correct), pytest.approx(np.mean(is_correct)))


@pytest.mark.parametrize(
    "text",
    ["a", "?", "the the the the", "🙂🙂", "Кто победил?", "<s>", "<|im_end|>", "![x](y) <b>", "ß"],
)
def test_edge_case_questions_give_finite_results(tiny_study, text):
    analysis = tiny_study.analyze(text)
    assert analysis.lifetimes.shape == (4, len(analysis.tokens) - 1)
    assert len(analysis.attribution) == len(text.split())
    assert np.isfinite(analysis.descriptors).all()
    assert 0 <= analysis.p_ill_posed <= 1


def test_typing_style_does_not_change_the_verdict(tiny_study):
    forms = ["Who won the final?", "who won the final", "WHO WON THE FINAL"]
    assert np.ptp([v.p_ill_posed for v in tiny_study.score(forms)]) < 1e-5


def test_score_error_names_the_invalid_question(tiny_study):
    with pytest.raises(TopovizError, match=r"Question 2 .*limit"):
        tiny_study.score(["Fine?", "word " * 3000])


def test_a_second_fit_reads_only_the_cache(tiny_study, tiny_model, question_file, monkeypatch):
    prompts, extract = [], LanguageModel.extract_hidden_states

    def record_prompts(model, batch):
        prompts.extend(batch)
        return extract(model, batch)

    monkeypatch.setattr(LanguageModel, "extract_hidden_states", record_prompts)
    study = topoviz.fit_study(question_file, tiny_model(), steering=False, rank=3, layer=1)
    assert study.analyze("Who won?").clouds.shape[-1] == 3
    assert not {prompt.question for prompt in prompts} & {q.text for q in study.questions}


def test_other_weights_and_templates_are_rejected(tiny_study, tiny_model):
    with pytest.raises(TopovizError, match="other weights"):
        topoviz.load_study("tiny", model=tiny_model(seed=1)).analyze("Who won?")
    settings = replace(tiny_study.settings, template="changed")
    with pytest.raises(TopovizError, match="another chat template"):
        tiny_study.with_contents(replace(tiny_study.contents, settings=settings)).analyze("Who?")


def test_a_study_and_its_examples_open_without_torch(tiny_study):
    script = (
        "import sys, topoviz; study = topoviz.load_study('tiny'); study.evaluate();"
        "study.plan(study.analyze(study.contents.examples[0].question), ['local', 'learned']);"
        "print({'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_curves_are_subtype_means_and_the_atlas_is_a_linear_map(tiny_study):
    contents = tiny_study.contents
    descriptors = contents.descriptors[[q.subtype == "when" for q in tiny_study.questions]]
    curve = compute_subtype_curves(contents)["when"]
    np.testing.assert_allclose(curve.mean, descriptors.mean(0))
    np.testing.assert_allclose(curve.margin, 1.96 * descriptors.std(0, ddof=1) / 4, rtol=1e-3)
    atlas, analysis = compute_atlas(contents), tiny_study.analyze(tiny_study.questions[5].text)
    point = contents.scaler(analysis.features.topology[0]) @ atlas.axes
    np.testing.assert_allclose(point, atlas.points[5], atol=0.01)


def test_transfer_excludes_fitted_questions(tiny_study, question_file, tmp_path):
    expected = {s.detector: s for s in tiny_study.evaluate() if s.task == "binary"}
    for score in evaluate_transfer(tiny_study, question_file):
        assert (score.n, score.accuracy) == (
            expected[score.detector].n,
            expected[score.detector].accuracy,
        )
    clear = ["What is two plus two?", "Name the capital of Chad."]
    (tmp_path / "clear.txt").write_text("\n".join(clear))
    false_positive_count = sum(verdict.p_ill_posed > 0.5 for verdict in tiny_study.score(clear))
    assert evaluate_transfer(tiny_study, tmp_path / "clear.txt")[0].confusion == [
        [2 - false_positive_count, false_positive_count],
        [0, 0],
    ]


def test_a_dataset_with_only_a_test_split_is_evaluated(tiny_study):
    combined, *_ = evaluate_transfer(tiny_study, "typed:20")
    assert combined.n == combined.flagged_errors.n + combined.unflagged_errors.n == 20
    error_count = combined.flagged_errors.count + combined.unflagged_errors.count
    assert error_count == round(20 * (1 - combined.accuracy))


def test_each_source_is_scored_by_a_verdict_that_was_fitted_without_it(tiny_model, monkeypatch):
    sizes, train = [], encoder_training.train_encoder

    def record_size(tokens, classes, seed):
        sizes.append(len(tokens))
        return train(tokens, classes, seed)

    monkeypatch.setattr(encoder_training, "train_encoder", record_size)
    study = topoviz.fit_study(["starter:40", "starter-context:40"], tiny_model(), steering=False)
    assert sizes[0] == sizes[1] + sizes[2]
    [unseen] = [score for score in study.evaluate() if score.detector == UNSEEN_SOURCE]
    assert set(unseen.by_source) == {"starter", "starter-context"}
    assert f"unseen sources {unseen.accuracy:.0%}" in describe_reliability(study.contents)


def test_baselines_report_their_sample_and_both_spans(tiny_study):
    study = add_baselines(tiny_study, sample=4)
    prompt_scores = [s for s in study.evaluate() if (s.kind, s.task) == ("prompt", "binary")]
    assert [s.detector for s in prompt_scores] == [
        "zero-shot",
        "few-shot",
        "chain-of-thought",
        "InfoGain",
    ]
    assert all(s.n == 4 and s.valid == np.sum(s.confusion) for s in prompt_scores)
    assert set(study.contents.spans) == {"question", "prompt"}
