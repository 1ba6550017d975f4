"""Any accepted input as checked batches."""
