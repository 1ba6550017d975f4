"""The model of a row given its past, which forecasts, fills gaps and draws synthetic logs."""
