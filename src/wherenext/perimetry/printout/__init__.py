"""The page that clinicians know, and the statistics on it."""
