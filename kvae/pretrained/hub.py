"""The Hugging Face Hub, whose client and file format come with the extra `photos`."""

import hashlib
import importlib
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class MissingFileError(OSError):
    """The repository is there, and the file is not."""


def extra(name: str) -> ModuleType:
    """Imports a module of the extra."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            "Pretrained networks need the extra `photos`: pip install huggingface_hub safetensors"
        ) from error


def download(repository: str, file: str, revision: str | None, remedy: str) -> Path:
    """The file's place in the Hub's cache. A commit that is cached there takes no request."""
    client = extra("huggingface_hub")
    errors = extra("huggingface_hub.errors")
    try:
        return Path(client.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the errors of its HTTP client share no base class with the rest
        message = f"{file} of {repository} could not be downloaded. {remedy} The cause: {error}"
        is_offline = isinstance(error, errors.LocalEntryNotFoundError)
        is_missing = isinstance(error, errors.EntryNotFoundError) and not is_offline
        raise (MissingFileError if is_missing else OSError)(message) from error


class Pinned(NamedTuple):
    """A file whose every byte is known."""

    repository: str
    file: str
    revision: str
    sha256: str

    def download(self, remedy: str) -> Path:
        path = download(self.repository, self.file, self.revision, remedy)
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum != self.sha256:
            raise OSError(
                f"The downloaded network has the wrong checksum, so it was not used. Delete "
                f"{path.resolve()}, and try again. Expected SHA-256 {self.sha256}. Received: "
                f"{checksum}"
            )
        return path
