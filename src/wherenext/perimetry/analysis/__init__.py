"""How a field differs from normal, and how a series of them changes."""
