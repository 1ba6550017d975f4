"""A ladder of latents. See docs/images.md."""
