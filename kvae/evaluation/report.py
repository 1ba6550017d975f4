"""What `diagnose` finds, to print or to draw."""

import dataclasses
import textwrap

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """Means over the rows, in nats for one example. Print it, or call `plot`.

    Attributes:
        elbo, log_prob: The bound, and log p(x) by importance sampling.
        elbo_error, log_prob_error: Their standard errors.
        rate: The KL from q(z|x) to the prior.
        distortion: Minus the expected log p(x|z).
        kl_per_latent: [J]. Exact for diagonal Gaussians. For other parts it is the KL between
            Gaussians of the same marginal moments, which need not sum to the rate.
        kl_per_group: Those, summed over each group of a ladder from the top down.
        active_units: The latents that are in use. Such a latent's mean has a variance above 0.01
            over the data, as in Burda et al. (2016), and its KL is above 0.1 nats.
        effective_draws: [N], the effective sample size of each row's importance weights.
        on_floor: The share of the decoder's scales that sit on their floor.
        bits_per_dim: For likelihoods of 8-bit data.
        warnings: What is wrong, and what to try. It is empty for a healthy model.
        notes: What is worth knowing and is no fault.
    """

    elbo: float
    elbo_error: float
    log_prob: float
    log_prob_error: float
    rate: float
    distortion: float
    kl_per_latent: np.ndarray
    active_units: int
    num_samples: int
    effective_draws: np.ndarray
    on_floor: float
    bits_per_dim: float | None
    warnings: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    kl_per_group: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    @property
    def gap(self) -> float:
        """log p(x) minus the ELBO: the KL from q(z|x) to the true posterior."""
        return self.log_prob - self.elbo

    def __repr__(self) -> str:
        largest = " ".join(f"{kl:.2f}" for kl in np.sort(self.kl_per_latent)[::-1][:10])
        typical = np.median(self.effective_draws)
        groups = " ".join(f"{kl:.1f}" for kl in self.kl_per_group)
        rows = {
            "ELBO": f"{self.elbo:.2f} +- {self.elbo_error:.2f}",
            "log-likelihood": f"{self.log_prob:.2f} +- {self.log_prob_error:.2f}",
            "gap": f"{self.gap:.2f}",
            "bits per dimension": self.bits_per_dim and f"{self.bits_per_dim:.3f}",
            "rate": f"{self.rate:.2f}",
            "distortion": f"{self.distortion:.2f}",
            "KL of each latent": largest + " ..." * (len(self.kl_per_latent) > 10),
            "KL of each group": len(self.kl_per_group) > 1 and groups,
            "active units": f"{self.active_units} of {len(self.kl_per_latent)}",
            "effective draws": f"{typical:.1f} of {self.num_samples} (median)",
        }
        lines = [f"{len(self.effective_draws)} rows, in nats for one example"]
        lines += [f"  {name:<20}{value}" for name, value in rows.items() if value]
        remarks = [f"Warning: {text}" for text in self.warnings] or ["No problems found."]
        remarks += [f"Note: {text}" for text in self.notes]
        lines += [textwrap.fill(text, 80, subsequent_indent="  ") for text in remarks]
        return "\n".join(lines)

    def plot(self) -> Figure:
        """Draws the KL of each latent or group, the effective draws, and what makes up the ELBO."""
        figure = Figure((11, 3.2), layout="constrained")
        latents, draws, costs = figure.subplots(1, 3)
        kl = np.sort(self.kl_per_latent)[::-1]
        label = "latent, by rank"
        if len(self.kl_per_group) > 1:
            kl = self.kl_per_group
            label = "group, from the top"
        latents.bar(np.arange(len(kl)) + 1, kl)
        latents.set(title=f"{self.active_units} active units", xlabel=label, ylabel="KL")
        latents.xaxis.set_major_locator(MaxNLocator(integer=True))
        edges = np.geomspace(1, self.num_samples + 1, 30)
        draws.hist(np.maximum(self.effective_draws, 1), edges.tolist())
        draws.set(title="Importance weights", xscale="log", xlabel="effective draws", ylabel="rows")
        values = [self.distortion, self.rate, self.gap]
        costs.bar_label(costs.bar(["distortion", "rate", "gap"], values), fmt="%.2f")
        costs.set(title=f"ELBO {self.elbo:.2f}, log p(x) {self.log_prob:.2f}", ylabel="nats")
        costs.margins(y=0.1)
        return figure
