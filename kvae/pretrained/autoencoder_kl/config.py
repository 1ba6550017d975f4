"""The sizes of the network, under the names of diffusers' `config.json`."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

CLASS_NAME = "AutoencoderKL"


@dataclasses.dataclass(frozen=True)
class Config:
    """The defaults are those that diffusers takes for a key that is absent.

    Attributes:
        block_out_channels: The width at each level, from the full size down.
        layers_per_block: Residual blocks at each level of the encoder. The decoder has 1 more.
    """

    block_out_channels: Sequence[int] = (64,)
    layers_per_block: int = 1
    latent_channels: int = 4
    in_channels: int = 3
    out_channels: int = 3
    norm_num_groups: int = 32
    use_quant_conv: bool = True
    use_post_quant_conv: bool = True
    mid_block_add_attention: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "block_out_channels", tuple(self.block_out_channels))
        if self.in_channels != self.out_channels:
            raise ValueError(
                f"This network turns {self.in_channels} channels into {self.out_channels}, so it "
                "reconstructs no picture. Choose one whose in_channels are its out_channels."
            )
        if any(width % self.norm_num_groups for width in self.block_out_channels):
            raise ValueError(
                f"The widths {self.block_out_channels} do not divide into {self.norm_num_groups} "
                "groups. Pass the network's own `norm_num_groups`."
            )

    @property
    def patch(self) -> int:
        """The pixels along each side of a latent. Every level but the last halves the size."""
        return 2 ** (len(self.block_out_channels) - 1)

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> Self:
        """Takes its own keys from `settings`, and refuses any other architecture."""
        config = cls(**{name: settings[name] for name in FIELDS if name in settings})
        for name, expected in config.to_json().items():
            if name not in FIELDS and settings.get(name, expected) != expected:
                raise ValueError(
                    f"kvae has a port of diffusers' {CLASS_NAME} alone, whose {name} is "
                    f"{expected!r}. Received: {settings[name]!r:.200}. Choose such a model, as "
                    "stabilityai/sd-vae-ft-mse is."
                )
        return config

    def to_json(self) -> dict[str, Any]:
        levels = len(self.block_out_channels)
        return {
            "_class_name": CLASS_NAME,
            "act_fn": "silu",
            "down_block_types": ["DownEncoderBlock2D"] * levels,
            "up_block_types": ["UpDecoderBlock2D"] * levels,
            **dataclasses.asdict(self),
        }


FIELDS = tuple(field.name for field in dataclasses.fields(Config))


def settings_from_shapes(shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    """All of a config that the shapes of its weights tell, which is all but the groups."""
    pattern = r"encoder\.down_blocks\.(\d+)\.resnets\.(\d+)\.conv2\.bias"
    matches = filter(None, (re.fullmatch(pattern, name) for name in shapes))
    widths = {(int(match[1]), int(match[2])): shapes[match[0]][0] for match in matches}
    ends = "encoder.conv_in.weight", "decoder.conv_in.weight", "decoder.conv_out.weight"
    if not widths or any(len(shapes.get(name, ())) != 4 for name in ends):
        raise ValueError(
            f"These are not the weights of an {CLASS_NAME}. Choose the file of a VAE, or a whole "
            "checkpoint that has one."
        )
    return {
        "block_out_channels": [widths[key] for key in sorted(widths) if key[1] == 0],
        "layers_per_block": 1 + max(block for _, block in widths),
        "in_channels": shapes["encoder.conv_in.weight"][1],
        "latent_channels": shapes["decoder.conv_in.weight"][1],
        "out_channels": shapes["decoder.conv_out.weight"][0],
        "use_quant_conv": "quant_conv.weight" in shapes,
        "use_post_quant_conv": "post_quant_conv.weight" in shapes,
        "mid_block_add_attention": any(".attentions." in name for name in shapes),
    }
