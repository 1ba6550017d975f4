"""What happens around the training steps: from a user's data to a model that is ready for it."""
