"""Moving weights between the networks and `.safetensors` files, in either naming."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import keras
import numpy as np

from kvae.pretrained import hub

# In a whole checkpoint, which also holds a U-Net and text encoders.
PREFIXES = "first_stage_model.", "vae."
# What training left in a single file: its loss, with a discriminator, and its running averages.
_OF_TRAINING = "loss.", "model_ema."
# From the names of a single file, and of older diffusers, to those of today's diffusers.
_RENAMED = {
    r"\.down\.(\d+)\.block\.": r".down_blocks.\1.resnets.",
    r"\.down\.(\d+)\.downsample\.": r".down_blocks.\1.downsamplers.0.",
    r"(\.up_blocks\.\d+)\.block\.": r"\1.resnets.",
    r"(\.up_blocks\.\d+)\.upsample\.": r"\1.upsamplers.0.",
    r"\.mid\.block_1\.": ".mid_block.resnets.0.",
    r"\.mid\.block_2\.": ".mid_block.resnets.1.",
    r"\.mid\.attn_1\.": ".mid_block.attentions.0.",
    r"\.nin_shortcut\.": ".conv_shortcut.",
    r"\.norm_out\.": ".conv_norm_out.",
    r"(?<=attentions\.0\.)norm\.": "group_norm.",
    r"(?<=attentions\.0\.)(q|query)\.": "to_q.",
    r"(?<=attentions\.0\.)(k|key)\.": "to_k.",
    r"(?<=attentions\.0\.)(v|value)\.": "to_v.",
    r"(?<=attentions\.0\.)(proj_out|proj_attn)\.": "to_out.0.",
}
_UP_LEVEL = re.compile(r"(?<=^decoder\.)up\.(\d+)")


class WeightsFile:
    """The autoencoder's tensors in a file, under diffusers' names. Each is read when it is due."""

    def __init__(self, path: Path) -> None:
        safetensors = hub.extra("safetensors")
        self.path = path
        try:
            self._file = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise ValueError(
                f"{path} is no .safetensors file, or it is cut off. Download it again. kvae never "
                f"opens a .ckpt, .pt or .bin file, which can run code. The cause: {error}"
            ) from error
        self._keys = _keys_by_name(self._file.keys())
        self.shapes = {
            name: tuple(self._file.get_slice(key).get_shape()) for name, key in self._keys.items()
        }

    def read(self, name: str) -> np.ndarray:
        return self._file.get_tensor(self._keys[name]).astype("float32", copy=False)

    def assign_to(self, variables: Mapping[str, keras.Variable]) -> None:
        """Sets all the `variables`, and refuses a file that has any more or any fewer."""
        unknown = sorted(self._keys[name] for name in self._keys.keys() - variables.keys())
        if unknown:
            raise self._misfit(f"it has keys that the network lacks: {unknown!r:.200}")
        missing = sorted(variables.keys() - self._keys.keys())
        if missing:
            raise self._misfit(f"it lacks {missing!r:.200}")
        for name, variable in variables.items():
            value = _in_our_order(self.read(name), len(variable.shape))
            if value.shape != tuple(variable.shape):
                raise self._misfit(f"{self._keys[name]} has the shape {self.shapes[name]}")
            if not np.isfinite(value).all():
                raise ValueError(f"{self.path} has NaN or infinity in {name}. Use other weights.")
            variable.assign(value)

    def _misfit(self, cause: str) -> ValueError:
        return ValueError(
            f"{self.path} does not fit the AutoencoderKL of its config: {cause}. Use the weights "
            "that came with that config, with any adapter merged into them."
        )


def write(variables: Mapping[str, keras.Variable], path: Path) -> None:
    arrays = {name: _in_their_order(variable.numpy()) for name, variable in variables.items()}
    hub.extra("safetensors.numpy").save_file(arrays, path, metadata={"format": "pt"})


def by_name(encoder: keras.Layer, decoder: keras.Layer) -> dict[str, keras.Variable]:
    """The variables of the two bodies, whose attributes are named as diffusers' are."""
    named = [*_variables_in(encoder, "encoder"), *_variables_in(decoder, "decoder")]
    return {re.sub(r"^\w+\.(?=(post_)?quant_conv)", "", name): value for name, value in named}


def _variables_in(part: object, name: str) -> Iterator[tuple[str, keras.Variable]]:
    if isinstance(part, keras.Variable):
        yield name, part
    elif isinstance(part, keras.Layer):
        for attribute, inner in vars(part).items():
            if not attribute.startswith("_"):
                yield from _variables_in(inner, f"{name}.{attribute}")
    elif isinstance(part, list):
        for number, inner in enumerate(part):
            yield from _variables_in(inner, f"{name}.{number}")


def _keys_by_name(keys: list[str]) -> dict[str, str]:
    prefix = next((p for p in PREFIXES if any(key.startswith(p) for key in keys)), "")
    names = {key: key.removeprefix(prefix) for key in keys if key.startswith(prefix)}
    names = {key: name for key, name in names.items() if not name.startswith(_OF_TRAINING)}
    matches = filter(None, map(_UP_LEVEL.search, names.values()))
    last_level = max((int(match[1]) for match in matches), default=0)
    return {_renamed(name, last_level): key for key, name in names.items()}


def _renamed(name: str, last_level: int) -> str:
    # A single file counts the decoder's levels from the full size, and diffusers towards it.
    name = _UP_LEVEL.sub(lambda match: f"up_blocks.{last_level - int(match[1])}", name)
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name


def _in_our_order(value: np.ndarray, rank: int) -> np.ndarray:
    """From [outputs, inputs, ...] to [..., inputs, outputs]. A matrix may be a 1 x 1 kernel."""
    if rank == 2 and value.shape[2:] == (1, 1):
        value = value[:, :, 0, 0]
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T


def _in_their_order(value: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(value.transpose(3, 2, 0, 1) if value.ndim == 4 else value.T)
