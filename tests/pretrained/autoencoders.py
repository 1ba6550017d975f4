"""Tiny `AutoencoderKL`s with random weights, and what diffusers made of them.

`autoencoders.npz` came from running this file once, beside diffusers 0.44 and PyTorch 2.13.
"""

import json
import re
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

PINNED = Path(__file__).with_suffix(".npz")
WEIGHTS = "diffusion_pytorch_model.safetensors"
REAL = "stabilityai/sd-vae-ft-mse"
CONFIGS = {
    "sd": {"block_out_channels": [32, 32, 64]},
    "flux": {
        "block_out_channels": [16, 32],
        "layers_per_block": 2,
        "latent_channels": 16,
        "norm_num_groups": 4,
        "use_quant_conv": False,
        "use_post_quant_conv": False,
        "scaling_factor": 0.3611,
        "shift_factor": 0.1159,
    },
    "grey": {
        "block_out_channels": [8, 16, 16, 16],
        "in_channels": 1,
        "out_channels": 1,
        "norm_num_groups": 2,
        "mid_block_add_attention": False,
        "scaling_factor": 0.13025,
    },
}
OLDER_NAMES = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
SINGLE_NAMES = {
    r"down_blocks\.(\d)\.resnets": r"down.\1.block",
    r"down_blocks\.(\d)\.downsamplers\.0": r"down.\1.downsample",
    r"up_blocks\.(\d)\.resnets": r"up.\1.block",
    r"up_blocks\.(\d)\.upsamplers\.0": r"up.\1.upsample",
    "mid_block.resnets.0": "mid.block_1",
    "mid_block.resnets.1": "mid.block_2",
    "mid_block.attentions.0": "mid.attn_1",
    "conv_shortcut": "nin_shortcut",
    "conv_norm_out": "norm_out",
    "group_norm": "norm",
    "to_out.0": "proj_out",
    "to_([qkv])": r"\1",
}


def settings_of(name):
    levels = len(CONFIGS[name]["block_out_channels"])
    return {
        "_class_name": "AutoencoderKL",
        "down_block_types": ["DownEncoderBlock2D"] * levels,
        "up_block_types": ["UpDecoderBlock2D"] * levels,
        **CONFIGS[name],
    }


def random_weights(shapes):
    def draw(name, shape):
        values = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape)
        if len(shape) > 1:
            return values / np.sqrt(np.prod(shape[1:]))
        return 0.2 * values + name.endswith("weight")

    return {name: draw(name, shape).astype("float32") for name, shape in shapes.items()}


def weights_of(name):
    return random_weights(json.loads(np.load(PINNED)[f"{name}_shapes"].item()))


def write_folder(folder, name="sd", weights=None, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings_of(name) | changes))
    save_file(weights or weights_of(name), folder / WEIGHTS)
    return folder


def renamed(weights, names):
    for old, new in names.items():
        weights = {re.sub(old, new, name): value for name, value in weights.items()}
    return weights


def as_single_file(weights, name, prefix=""):
    last = len(CONFIGS[name]["block_out_channels"]) - 1
    names = SINGLE_NAMES | {r"\.up\.(\d)": lambda match: f".up.{last - int(match[1])}"}
    return {
        prefix + key: value[..., None, None] if value.ndim == 2 else value
        for key, value in renamed(weights, names).items()
    }


def pictures(channels=3, count=2, height=40, width=56):
    """Waves and edges, which differ between the pictures."""
    n, y, x, c = np.ogrid[:count, :height, :width, :channels]
    waves = np.sin(x / (3 + n) + c) * np.cos(y / (5 + c)) + (x + 2 * y > 60 + 9 * n)
    return (90 + 70 * waves).astype("uint8")


def _pin():
    import torch
    from diffusers import AutoencoderKL
    from diffusers.loaders.single_file_utils import convert_ldm_vae_checkpoint

    def outputs(name, model, x):
        with torch.no_grad():
            q = model.encode(torch.tensor(x).permute(0, 3, 1, 2) / 127.5 - 1).latent_dist
            parts = {"mean": q.mean, "stddev": q.std, "pixels": model.decode(q.mean).sample}
        return {f"{name}_{part}": value.permute(0, 2, 3, 1) for part, value in parts.items()}

    pinned = outputs("real", AutoencoderKL.from_pretrained(REAL), pictures(count=1))
    for name in CONFIGS:
        model = AutoencoderKL.from_config(settings_of(name))
        shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
        weights = random_weights(shapes)
        model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
        pinned[f"{name}_shapes"] = json.dumps(shapes)
        pinned |= outputs(name, model, pictures(model.config.in_channels))
        if name == "sd":  # diffusers reads the single file as the same weights
            single = {key: torch.tensor(v) for key, v in as_single_file(weights, name).items()}
            read = convert_ldm_vae_checkpoint(single, model.config)
            assert all(np.array_equal(read[key], value) for key, value in weights.items())
    np.savez_compressed(PINNED, **pinned)


if __name__ == "__main__":
    _pin()
