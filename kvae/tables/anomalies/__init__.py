"""How strange a row is, and which cells make it so."""
