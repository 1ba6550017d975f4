"""The encoder, the decoder, and ready bodies for them."""

from kvae.networks.conv import ConvDecoder, ConvEncoder
from kvae.networks.decoder import Decoder
from kvae.networks.encoder import Encoder
from kvae.networks.mlp import MLP

ENCODER_BODIES = {"mlp": MLP, "conv": ConvEncoder}
DECODER_BODIES = {"mlp": MLP, "conv": ConvDecoder}

__all__ = ["MLP", "ConvDecoder", "ConvEncoder", "Decoder", "Encoder"]
