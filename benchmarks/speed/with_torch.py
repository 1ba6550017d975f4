"""pythae, and a PyTorch loop with fused Adam."""

import contextlib
import io
import statistics
import tempfile
from typing import Any

import torch
import workload as w
from pythae.data.datasets import BaseDataset
from pythae.models import VAE, VAEConfig
from pythae.models.base.base_utils import ModelOutput
from pythae.models.nn import BaseDecoder, BaseEncoder
from pythae.trainers import BaseTrainer, BaseTrainerConfig
from torch import nn


def mlp(inputs: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, w.HIDDEN), nn.Tanh(), nn.Linear(w.HIDDEN, w.HIDDEN), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(w.HIDDEN, outputs))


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


def train_pythae() -> dict[str, Any]:
    x = torch.from_numpy(w.digits())
    with tempfile.TemporaryDirectory() as folder:
        config = BaseTrainerConfig(
            output_dir=folder, learning_rate=1e-3, per_device_train_batch_size=w.BATCH
        )
        data = BaseDataset(x, torch.zeros(len(x)))
        trainer = BaseTrainer(pythae_model(), data, training_config=config)
        trainer.prepare_training()
        return w.timed(lambda: -float(trainer.train_step(1)))


def log_prob_pythae() -> dict[str, Any]:
    """`get_nll` at whichever batch size is fastest."""
    model, x = pythae_model().eval(), torch.from_numpy(w.digits()[: w.SCORED_ROWS])

    def score(rows: int, batch_size: int, repeats: int) -> dict[str, Any]:
        with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
            result = w.timed(lambda: model.get_nll(x[:rows], w.DRAWS, batch_size), repeats)
        return {"seconds": result["seconds"], "elbo": None}

    sizes = (100, 250, 500, 1000, 2500, 5000)
    best = min(sizes, key=lambda size: statistics.median(score(4, size, 2)["seconds"]))
    return score(len(x), best, w.REPEATS)


def train() -> dict[str, Any]:
    data = torch.from_numpy(w.digits())
    encoder, decoder = mlp(w.PIXELS, 2 * w.LATENTS), mlp(w.LATENTS, w.PIXELS)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], fused=True)

    def epoch() -> float:
        total = 0.0
        for index in torch.randperm(len(data)).split(w.BATCH):
            x = data[index]
            mean, log_variance = encoder(x).chunk(2, -1)
            logits = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
            error = nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum")
            loss = error + 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum()
            optimizer.zero_grad()
            (loss / w.BATCH).backward()
            optimizer.step()
            total += loss.item()
        return -total / len(data)

    return w.timed(epoch)


def sample() -> dict[str, Any]:
    decoder = mlp(w.LATENTS, w.PIXELS)

    @torch.inference_mode()
    def draw() -> Any:
        probability = decoder(torch.randn(w.SAMPLES, w.LATENTS)).sigmoid()
        return torch.bernoulli(probability).numpy()

    return w.timed(draw, 20)


if __name__ == "__main__":
    w.serve(
        {
            "train": train,
            "train_pythae": train_pythae,
            "log_prob_pythae": log_prob_pythae,
            "sample": sample,
        }
    )
