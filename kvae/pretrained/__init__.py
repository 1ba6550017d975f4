"""Published networks, with their makers' weights."""
