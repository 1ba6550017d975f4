"""The encoder, the decoder, and ready bodies for them."""

from kvae.networks.decoder import Decoder
from kvae.networks.encoder import Encoder
from kvae.networks.mlp import MLP

ENCODER_BODIES = {"mlp": MLP}
DECODER_BODIES = {"mlp": MLP}

__all__ = ["MLP", "Decoder", "Encoder"]
