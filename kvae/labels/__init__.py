"""Learning from a few labels, or none. It wraps a conditional model from outside."""
