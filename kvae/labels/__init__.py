"""Learning from a few labels, or none: the label as a discrete latent."""
