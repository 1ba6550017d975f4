"""The network's two halves, as Keras models on whole pictures. Their weights start at zero."""

import dataclasses
import itertools
from typing import Any, Self

import keras
import tensorflow as tf

from kvae.base.parts import register
from kvae.networks.fast_conv import FastConv
from kvae.pretrained.autoencoder_kl.blocks import (
    Downsample,
    GroupNorm,
    Level,
    Linear,
    MidBlock,
    Upsample,
    through,
)
from kvae.pretrained.autoencoder_kl.config import Config


class Half(keras.Model):
    """What the two share: a first convolution, some blocks, and a last convolution."""

    conv_in: FastConv
    conv_norm_out: GroupNorm
    conv_out: FastConv
    supports_jit = False  # it chooses for itself what XLA compiles

    def __init__(self, sizes: Config, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.sizes = sizes
        self.built = True

    def _through(self, blocks: list[Level | MidBlock], x: tf.Tensor) -> tf.Tensor:
        strips = self.conv_in.cut(x)
        strips = strips.map(self.conv_in.ready_for(strips))
        strips = through(blocks, strips)
        norm = self.conv_norm_out.fitted_to(strips)
        return strips.map(self.conv_out.ready_for(strips, norm)).join()

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **dataclasses.asdict(self.sizes)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        sizes = keras.saving.deserialize_keras_object(config)
        name = sizes.pop("name")
        trainable = sizes.pop("trainable")
        half = cls(Config(**sizes), name=name)
        half.trainable = trainable
        return half


@register
class AutoencoderKLDown(Half):
    """From pixels [B, H, W, C] of -1 to 1, to each latent's mean and then its log-variance."""

    def __init__(self, sizes: Config, **kwargs: Any) -> None:
        super().__init__(sizes, **kwargs)
        widths = sizes.block_out_channels
        groups = sizes.norm_num_groups
        moments = 2 * sizes.latent_channels
        self.conv_in = FastConv(sizes.in_channels, widths[0])
        pairs = list(itertools.pairwise([widths[0], *widths]))
        self.down_blocks = [Level(*pair, sizes.layers_per_block, groups) for pair in pairs]
        for level, width in zip(self.down_blocks[:-1], widths, strict=False):
            level.downsamplers.append(Downsample(width))
        self.mid_block = MidBlock(widths[-1], groups, sizes.mid_block_add_attention)
        self.conv_norm_out = GroupNorm(widths[-1], groups)
        self.conv_out = FastConv(widths[-1], moments)
        self.quant_conv = Linear(moments, moments, is_conv=True) if sizes.use_quant_conv else None

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        moments = self._through([*self.down_blocks, self.mid_block], x)
        return moments if self.quant_conv is None else self.quant_conv.apply(moments)


@register
class AutoencoderKLUp(Half):
    """From latents [B, h, w, channels] to pixels of about -1 to 1."""

    def __init__(self, sizes: Config, **kwargs: Any) -> None:
        super().__init__(sizes, **kwargs)
        widths = sizes.block_out_channels[::-1]
        groups = sizes.norm_num_groups
        latents = sizes.latent_channels
        has_first = sizes.use_post_quant_conv
        self.post_quant_conv = Linear(latents, latents, is_conv=True) if has_first else None
        self.conv_in = FastConv(latents, widths[0])
        self.mid_block = MidBlock(widths[0], groups, sizes.mid_block_add_attention)
        pairs = itertools.pairwise([widths[0], *widths])
        self.up_blocks = [Level(*pair, sizes.layers_per_block + 1, groups) for pair in pairs]
        for level, width in zip(self.up_blocks[:-1], widths, strict=False):
            level.upsamplers.append(Upsample(width))
        self.conv_norm_out = GroupNorm(widths[-1], groups)
        self.conv_out = FastConv(widths[-1], sizes.out_channels)

    def call(self, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.post_quant_conv is not None:
            z = self.post_quant_conv.apply(z)
        return self._through([self.mid_block, *self.up_blocks], z)
