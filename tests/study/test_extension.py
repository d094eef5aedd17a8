"""User-defined steering methods and hidden state sources need no change in the package."""

import numpy as np
import pytest

import topoviz
from topoviz import TopovizError
from topoviz.steering import METHOD_SPECS, MethodSpec, build_vector_intervention, register_method
from topoviz.steering.builders import NeighbourBuilder, compute_length_distances

QUESTION = "Who won the final?"


@pytest.fixture(autouse=True)
def restore_method_specs():
    original = dict(METHOD_SPECS)
    yield
    METHOD_SPECS.clear()
    METHOD_SPECS.update(original)


def build_constant(query, artifacts, hyperparameters):
    return build_vector_intervention(np.ones(len(artifacts.contrast)), hyperparameters)


@pytest.mark.parametrize(
    "build", [build_constant, NeighbourBuilder(compute_length_distances)], ids=["constant", "knn"]
)
def test_registered_method_steers_sweeps_saves_and_reloads(tiny_study, tmp_path, build):
    register_method(MethodSpec("custom", "A user-defined method.", build, tunes_layer=True))
    unsteered, steered = tiny_study.steer(QUESTION, ["none", "custom"], 6, alpha=50)
    assert steered.response != unsteered.response

    layer = tiny_study.settings.layer + 1  # no built-in method stores states at this layer
    swept = topoviz.sweep_study(
        tiny_study, ["custom"], layers=[layer], ks=[3], alphas=[7], validation=2, test=2
    )
    path = swept.save(tmp_path / "custom.topoviz")
    loaded = topoviz.load_study(path)
    assert list(loaded.contents.sweep.outcomes) == ["custom"]
    assert len(loaded.contents.sweep.outcomes["custom"].responses) == 2
    [answer] = loaded.steer(QUESTION, "custom", 6)
    assert (answer.method, answer.layer, answer.alpha) == ("custom", layer, 7)
    assert [answer] == swept.steer(QUESTION, "custom", 6)

    del METHOD_SPECS["custom"]
    loaded = topoviz.load_study(path)
    assert loaded.steer(QUESTION, "global", 6) == tiny_study.steer(QUESTION, "global", 6)
    with pytest.raises(TopovizError, match="Unknown method 'custom'"):
        loaded.steer(QUESTION, "custom")


class InMemorySource:
    def __init__(self, model, span):
        self.model, self.span, self.states = model, span, {}

    def prefetch(self, questions, progress):
        missing = [question for question in questions if question not in self.states]
        prompts = [self.model.encode(question.text, self.span) for question in missing]
        if prompts:
            for index, states in self.model.extract_hidden_states(prompts):
                self.states[missing[index]] = states

    def get_states(self, question):
        return self.states[question]


def test_injected_source_is_created_once_and_replaces_the_disk_cache(
    tiny_study, tiny_model, question_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    monkeypatch.setattr("topoviz.steering.learned.MAX_TRAINING_EXAMPLES", 16)
    sources = []

    def create_source(model, span):
        sources.append(InMemorySource(model, span))
        return sources[-1]

    study = topoviz.fit_study(
        question_file, tiny_model(), induce=True, create_state_source=create_source
    )
    assert len(sources) == 1
    assert not (tmp_path / "features").exists()
    expected = tiny_study.contents
    np.testing.assert_allclose(study.contents.descriptors, expected.descriptors, rtol=1e-2)
    np.testing.assert_allclose(study.steering.norms, expected.steering.norms, rtol=1e-3)
