"""Discrete latents. See docs/tokens.md."""
