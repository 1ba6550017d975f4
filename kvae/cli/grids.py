"""The commands for a grid of latents, which takes pictures of any size."""

import math
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from PIL import Image
from tqdm import tqdm

from kvae.core.inference import CHUNK_PLACES
from kvae.io import Data, latent_files
from kvae.io.images import Pages, Target
from kvae.io.latent_files import Latents, Stamp
from kvae.loading import from_pretrained, load_vae
from kvae.model import VAE
from kvae.training import fingerprint


def load(source: Path, seed: int = 0) -> VAE:
    """A saved model, or a published one."""
    if source.suffix == ".keras":
        return load_vae(source)
    return from_pretrained(source.as_posix(), seed=seed)


# Training


class OneAtATime(keras.utils.PyDataset):
    """Each picture is a batch. One below `crop` is cut to a power of two, so shapes are few."""

    def __init__(self, pages: Pages, crop: int) -> None:
        super().__init__()
        self._pages = pages
        self._crop = crop
        self._mode = "L" if pages.is_grey else "RGB"

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, number: int) -> np.ndarray:
        (pixels,) = self._pages.take([number])
        picture = Image.fromarray(pixels).convert(self._mode)
        if min(picture.size) < self._crop:
            side = 2 ** int(math.log2(min(picture.size)))
            left, top = ((length - side) // 2 for length in picture.size)
            picture = picture.crop((left, top, left + side, top + side))
        return np.atleast_3d(np.asarray(picture))[None]


def train(
    model: VAE, x: np.ndarray | OneAtATime, epochs: int | None, min_steps: int, checkpoints: Path
) -> None:
    """Without `epochs`, it takes as many as make `min_steps` steps."""
    batch_size = model.latents.batch_size(x.shape[1:]) if isinstance(x, np.ndarray) else None
    steps = math.ceil(len(x) / (batch_size or 1))
    model.fit(x, epochs=epochs or math.ceil(min_steps / steps), checkpoint=checkpoints)


def training_pictures(data: Data, crop: int, spool: Path) -> np.ndarray | OneAtATime:
    """Small pictures of one size are worth decoding once, and share a batch."""
    if data.is_images and not data.options.size:
        pages = _pages(data)
        sizes = set(pages.sizes)
        if len(sizes) > 1 or max(pages.sizes[0]) > crop:
            return OneAtATime(pages, crop)
    return data.array(Target(None, data.options.size), spool)


# Between pictures and latents


class Job(NamedTuple):
    """One file to write."""

    path: Path
    given: np.ndarray  # a picture, or its latents
    picture_shape: tuple[int, ...] | None
    stamp: Stamp


def encode(model: VAE, data: Data, out: Path) -> None:
    pages = _pages(data)
    size = data.options.size
    model.decoder.require_memory(math.prod(size) if size else max(map(math.prod, pages.sizes)))
    encoder = fingerprint.of_weights(model.encoder)
    paths = latent_files.paths_for(pages.files_and_numbers(), out, ".npz")
    stamps = latent_files.stamps_of(paths, encoder)

    def jobs() -> Iterator[Job]:
        for path, pixels in zip(paths, pages.take(range(len(pages))), strict=True):
            if size:
                pixels = np.asarray(Image.fromarray(pixels).resize(size[::-1]))
            if model.likelihood.size == 1:
                pixels = np.asarray(Image.fromarray(pixels).convert("L"))
            given = np.atleast_3d(pixels)
            yield Job(path, given, pixels.shape, Stamp(encoder, fingerprint.of_arrays([pixels])))

    for batch in _due(jobs(), stamps, len(paths), pixels_each=1):
        codes = model.encode(np.stack([job.given for job in batch]))
        for job, z in zip(batch, codes, strict=True):
            latent_files.write_latents(job.path, Latents(z, job.picture_shape, job.stamp))


def decode(model: VAE, latents: Path, out: Path) -> None:
    sources = latent_files.find(latents)
    encoder = fingerprint.of_weights(model.encoder)
    decoder = fingerprint.of_weights(model.decoder)
    paths = latent_files.paths_for([(name, None) for name in sources], out, ".png")
    stamps = latent_files.stamps_of(paths, decoder)

    def jobs() -> Iterator[Job]:
        for path, source in zip(paths, sources.values(), strict=True):
            z, picture_shape, stamp = latent_files.read_latents(source, model.latent_dim)
            if stamp is not None and stamp.network != encoder:
                warnings.warn("These latents come from another model's encoder.", stacklevel=1)
            yield Job(path, z, picture_shape, Stamp(decoder, fingerprint.of_arrays([z])))

    for batch in _due(jobs(), stamps, len(paths), model.decoder.places_per_latent):
        pictures = model.decode(np.stack([job.given for job in batch]))
        for job, picture in zip(batch, pictures, strict=True):
            latent_files.write_picture(job.path, picture, job.picture_shape, job.stamp)


def _due(
    jobs: Iterable[Job], stamps: dict[Path, Stamp], total: int, pixels_each: int
) -> Iterator[list[Job]]:
    """The `jobs` whose files are not there yet, in batches of one shape."""
    batch: list[Job] = []
    with tqdm(total=total, unit="pictures") as bar:
        for job in jobs:
            if stamps.get(job.path) == job.stamp:
                bar.update()
                continue
            if job.path in stamps:
                raise FileExistsError(
                    f"{job.path} was made from something else of that name, so it was left as it "
                    "is. Delete it, or choose another folder."
                )
            pixels = (len(batch) + 1) * math.prod(job.given.shape[:2]) * pixels_each
            if batch and (job.given.shape != batch[0].given.shape or pixels > CHUNK_PLACES):
                yield batch
                bar.update(len(batch))
                batch = []
            batch.append(job)
        if batch:
            yield batch
            bar.update(len(batch))


def _pages(data: Data) -> Pages:
    pages = data.photographs(data.options.background) if data.is_images else None
    if not isinstance(pages, Pages):
        raise ValueError(f"This takes a picture or a folder of pictures. Received: {data.path}")
    return pages
