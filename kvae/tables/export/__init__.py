"""The SavedModel of a table model."""
