"""What a new model takes from a checkpoint before it reads its data."""

import dataclasses
from collections.abc import Callable

import keras

from kvae.base import files
from kvae.base.input_facts import NO_FACTS, InputFacts
from kvae.data.sources import Source
from kvae.networks import MLP, Decoder, Encoder
from kvae.training.checkpoints import input_facts_in, part_in


def source_for_run(
    wrap: Callable[[InputFacts], Source], known: InputFacts, folder: files.PathLike | None
) -> Source:
    """The data, with its columns in the order that is `known`, or else that of the run in `folder`.

    Args:
        wrap: Makes the source that is matched to some facts.
    """
    source = wrap(known)
    if folder is None or dataclasses.replace(known, keeps_columns=False) != NO_FACTS:
        return source
    saved = input_facts_in(folder)
    # Other columns are other data, which `Checkpoints` refuses.
    is_same_run = saved != NO_FACTS and saved.has_same_columns(source.facts)
    return wrap(saved) if is_same_run else source


def keep_dense_bodies(encoder: Encoder, decoder: Decoder, folder: files.PathLike) -> None:
    """Default bodies give way to those of the run in `folder`. Up to format 3, all were dense."""
    for argument, network in ("encoder_body", encoder), ("decoder_body", decoder):
        if part_in(folder, argument) == keras.saving.get_registered_name(MLP):
            network.photograph_body = None
