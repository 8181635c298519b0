"""The ways to choose flashes, and the registry that finds one by name."""
