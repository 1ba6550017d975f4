"""The dense networks in plain PyTorch."""

import math

import numpy as np
import torch
import workload as w
from torch import nn

PASSES_IN_CHUNK = 1024


def mlp(inputs: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, w.HIDDEN), nn.Tanh(), nn.Linear(w.HIDDEN, w.HIDDEN), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(w.HIDDEN, outputs))


def train(rows: int) -> w.Work:
    data = torch.from_numpy(w.digits(rows))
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

    return epoch


def use(rows: int, method: str) -> w.Work:
    encoder = mlp(w.PIXELS, 2 * w.LATENTS)
    decoder = mlp(w.LATENTS, w.PIXELS)
    x = torch.from_numpy(w.digits(rows))

    def log_prob(x: torch.Tensor, draws: int) -> torch.Tensor:
        mean, log_variance = encoder(x).chunk(2, -1)
        noise = torch.randn(draws, *mean.shape)
        z = mean + (log_variance / 2).exp() * noise
        logits = decoder(z)
        fit = (x * logits - nn.functional.softplus(logits)).sum(-1)
        return (fit + (noise**2 + log_variance - z**2).sum(-1) / 2).logsumexp(0) - math.log(draws)

    def in_chunks(draws: int) -> torch.Tensor:
        return torch.cat([log_prob(part, draws) for part in x.split(PASSES_IN_CHUNK // draws)])

    methods = {
        "sample": lambda: torch.bernoulli(decoder(torch.randn(rows, w.LATENTS)).sigmoid()),
        "encode": lambda: encoder(x)[:, : w.LATENTS],
        "anomaly_score": lambda: -in_chunks(32),
        "log_prob": lambda: in_chunks(w.DRAWS),
    }

    @torch.inference_mode()
    def work() -> np.ndarray:
        return methods[method]().numpy()

    return work


if __name__ == "__main__":
    w.serve(globals())
