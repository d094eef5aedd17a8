import shutil

import numpy as np
import pytest
import torch

from topoviz.llm import Intervention, LowRankMap, load_model
from topoviz.llm.training import InterventionTrainer, TrainingExample

RESPONSE = "Which one"


def test_training_lowers_reference_loss_of_exported_intervention(model, reference, questions):
    prompts = [model.encode(question) for question in questions]
    examples = [TrainingExample(prompt, RESPONSE, np.ones(1)) for prompt in prompts]
    trainer = InterventionTrainer(model, (2,), np.full(1, 60.0), 1, rank=4, seed=0)
    initial_loss = trainer.compute_loss(examples)
    list(trainer.train(examples, 15, trains_low_rank=True))
    vectors, down, up = trainer.export_weights()
    intervention = Intervention((2,), vectors[0], 1.0, LowRankMap(down, up))
    targets = [*model.template.tokenize(RESPONSE), model.stop_ids[0]]

    def compute_reference_loss(prompt):
        logits = reference.compute_logits([*prompt.ids, *targets[:-1]], prompt.start, intervention)
        return torch.nn.functional.cross_entropy(logits[-len(targets) :], torch.tensor(targets))

    expected = np.mean([compute_reference_loss(prompt) for prompt in prompts])
    assert trainer.compute_loss(examples) == pytest.approx(expected, rel=1e-3)
    assert expected < initial_loss - 0.5


def test_response_ends_with_end_of_turn_token_and_not_eos(tiny_model, tmp_path, build_reference):
    directory = shutil.copytree(tiny_model(), tmp_path / "model")
    path = directory / "chat_template.jinja"
    path.write_text(path.read_text().replace("<|im_end|>", "<s>"))  # EOS stays <|im_end|>
    model = load_model(directory)
    [end_of_turn_id], prompt = model.template.tokenize("<s>"), model.encode("Who won?")
    logits = build_reference(str(directory)).compute_logits(prompt.ids, 0, None)[-1]
    trainer = InterventionTrainer(model, (2,), np.ones(1), 1, rank=4, seed=0)
    loss = trainer.compute_loss([TrainingExample(prompt, "", np.ones(1))])
    assert loss == pytest.approx(-logits.log_softmax(0)[end_of_turn_id].item(), rel=1e-3)
    assert set(model.stop_ids) == set(model.template.tokenize("<s><|im_end|>"))
