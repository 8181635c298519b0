"""Whether an eye is getting worse, and where."""
