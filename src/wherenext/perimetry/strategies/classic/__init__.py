"""The reference strategies, which finish one location at a time."""
