"""A grid of latents, for pictures of any size."""
