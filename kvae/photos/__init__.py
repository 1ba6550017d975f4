"""Finding defects in photographs of one product. See docs/photos.md."""

from kvae.photos.model import Finding, PhotoModel

__all__ = ["Finding", "PhotoModel"]
