"""Proposing the next trial. Nothing here loads torch."""
