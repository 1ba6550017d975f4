"""The dense networks in pythae."""

import contextlib
import io
import timeit

import torch
import workload as w
from pythae.data.datasets import BaseDataset
from pythae.models import VAE, VAEConfig
from pythae.models.base.base_utils import ModelOutput
from pythae.models.nn import BaseDecoder, BaseEncoder
from pythae.trainers import BaseTrainer, BaseTrainerConfig
from with_torch import mlp


class Encoder(BaseEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.network = mlp(w.PIXELS, 2 * w.LATENTS)

    def forward(self, x: torch.Tensor) -> ModelOutput:
        mean, log_variance = self.network(x).chunk(2, -1)
        return ModelOutput(embedding=mean, log_covariance=log_variance)


class Decoder(BaseDecoder):
    def __init__(self) -> None:
        super().__init__()
        self.network = mlp(w.LATENTS, w.PIXELS)

    def forward(self, z: torch.Tensor) -> ModelOutput:
        return ModelOutput(reconstruction=self.network(z).sigmoid())


def pythae_model() -> VAE:
    config = VAEConfig(input_dim=(w.PIXELS,), latent_dim=w.LATENTS, reconstruction_loss="bce")
    return VAE(config, Encoder(), Decoder())


def train(rows: int) -> w.Work:
    x = torch.from_numpy(w.digits(rows))
    config = BaseTrainerConfig(
        output_dir=str(w.FOLDER), learning_rate=1e-3, per_device_train_batch_size=w.BATCH
    )
    trainer = BaseTrainer(pythae_model(), BaseDataset(x, torch.zeros(rows)), training_config=config)
    trainer.prepare_training()
    return lambda: trainer.train_step(1)


def log_prob(rows: int) -> w.Work:
    """`get_nll` at whichever batch size is fastest."""
    model = pythae_model().eval()
    x = torch.from_numpy(w.digits(rows))

    def score(x: torch.Tensor, batch_size: int) -> None:
        with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
            model.get_nll(x, w.DRAWS, batch_size)

    sizes = 100, 250, 500, 1000
    best = min(sizes, key=lambda size: timeit.timeit(lambda: score(x[:1], size), number=10))
    return lambda: score(x, best)


if __name__ == "__main__":
    w.serve(globals())
