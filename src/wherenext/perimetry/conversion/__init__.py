"""Writing fields for other programs."""
