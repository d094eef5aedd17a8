"""llama.cpp applies an exported control vector at the layer and strength that we do."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from topoviz import Experiment, InterventionSpec

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-debug"), reason="needs llama.cpp on PATH"),
]


def write_llama_gguf(model, directory, path):
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(128)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    bpe = json.loads(Path(directory, "tokenizer.json").read_text("utf-8"))["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        weight = tensor.numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp's RoPE rotates adjacent coordinates
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("layer", [2, 3, 4])
def test_control_vector_gives_our_logits(tiny_model, tmp_path, layer):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny_model(), dtype=torch.float32)
    write_llama_gguf(model, tiny_model(), tmp_path / "model.gguf")
    experiment, vector = Experiment(tiny_model()), np.random.default_rng(0).normal(size=32)

    def build_spec(layer):
        return InterventionSpec(vector=vector, alpha=2.5, layer=layer, positions="all")

    experiment.save_vector(build_spec(layer), tmp_path / "vector.gguf")
    command = "llama-debug -m model.gguf --control-vector vector.gguf --save-logits -t 1"
    command += " --logits-output-dir output -fa off -ctk f32 -ctv f32 -p"
    subprocess.run(
        [*command.split(), "Who won the final?"], cwd=tmp_path, check=True, capture_output=True
    )
    logits = np.fromfile(tmp_path / "output" / "llamacpp-model.bin", np.float32)
    ids = np.fromfile(tmp_path / "output" / "llamacpp-model-tokens.bin", np.int32)

    def compute_error(layer):
        options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
        with experiment.apply(model, build_spec(layer)):
            output = model.generate(torch.tensor(ids).long()[None], pad_token_id=0, **options)
        return np.abs(output.logits[0][0].numpy() - logits).max()

    assert compute_error(layer) < 1e-3
    assert compute_error(layer - 1) > 0.1
