"""The VAE of a table: its likelihood, its training, and what a cell costs under it."""
