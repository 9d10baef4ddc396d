"""LoRA adapters and checkpoints for SmolLM2, made of seeded noise."""

import json

import numpy as np
from safetensors.numpy import save_file

_LAYERS, _HIDDEN = 30, 576
_OUTPUTS = {"q_proj": 576, "v_proj": 192}


def write_adapter(folder, seed, rank=8, layers=1, hidden=_HIDDEN):
    """The simulator tells adapters apart by any byte. Real answers change with all the layers."""
    chance, tensors = np.random.default_rng(seed), {}
    for layer in range(layers):
        for module, size in _OUTPUTS.items():
            name = f"base_model.model.model.layers.{layer}.self_attn.{module}"
            tensors[f"{name}.lora_A.weight"] = chance.normal(0, 0.06, (rank, hidden)).astype("float32")
            tensors[f"{name}.lora_B.weight"] = chance.normal(0, 0.06, (size, rank)).astype("float32")
    folder.mkdir(parents=True, exist_ok=True)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 2 * rank, "target_modules": list(_OUTPUTS)}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "adapter_model.safetensors")
    return str(folder)


def write_real_adapter(folder, seed, **shape):
    return write_adapter(folder, seed, layers=_LAYERS, **shape)


def write_sim_checkpoint(folder, seed):
    folder.mkdir(parents=True, exist_ok=True)
    save_file({"weight": np.random.default_rng(seed).normal(size=8)}, folder / "model.safetensors")
    return str(folder)
