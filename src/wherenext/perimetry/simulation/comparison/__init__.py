"""Strategies side by side, on the same eyes and the same random numbers."""
