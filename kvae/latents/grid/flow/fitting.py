"""From the arguments of `fit_prior` to the prior of a grid."""

from kvae.base import files
from kvae.conditions import Condition
from kvae.core import assembly
from kvae.data.adapter import InputAdapter
from kvae.evaluation.codes import NoPriorError
from kvae.evaluation.evaluator import Evaluator
from kvae.latents.base import PriorJob
from kvae.latents.grid.flow.codes import Pictures
from kvae.latents.grid.flow.conditions import source_and_condition, summary_of
from kvae.latents.grid.flow.network import MAX_TOKENS
from kvae.latents.grid.flow.prior import FlowMatching
from kvae.latents.grid.flow.training import Trainee
from kvae.training.checkpoints import PRIOR_FOLDER


def fit(run: Evaluator, job: PriorJob, named: Condition | None) -> FlowMatching:
    """`named` is the kind of condition that the model was made with, if any."""
    folder = None if job.checkpoint is None else files.local(job.checkpoint) / PRIOR_FOLDER
    if folder is not None:
        files.require_writable(folder / "epoch")
    pictures = Pictures(*source_and_condition(job.x, job.y, named))
    InputAdapter(run.inference.likelihood, None).require_same_units(pictures.source)
    prior = _untrained(run, pictures)
    if folder is None:
        codes = pictures.encoded(run, job.seed, job.verbose)
    else:
        codes = pictures.encoded_once(folder, run, job.seed, job.verbose)
    prior.states.adapt(codes.z, codes.noise.mean(0))
    with assembly.seeded(job.seed):
        trainee = Trainee(prior, len(codes.z), job.max_steps, job.seed)
    trainee.train(codes, run.mode, folder, job.verbose)
    return prior


def _untrained(run: Evaluator, pictures: Pictures) -> FlowMatching:
    source, condition = pictures
    summary = None if condition is None else summary_of(condition, source)
    height, width, *_ = source.first_shape()
    sides = run.inference.encoder.places_of_latents((height, width))
    prior = FlowMatching((height, width), sides, condition)
    prior.build(run.inference.latent_dim, None)
    if prior.layout.num_tokens > MAX_TOKENS:
        raise NoPriorError(
            f"Pictures of {height} x {width} are too large for this grid's prior. They make "
            f"{prior.layout.num_tokens:,} tokens, and it takes {MAX_TOKENS:,}. Scale them down."
        )
    if condition is not None and summary is not None:
        condition.adapt(summary)
    return prior
