"""The page that clinicians know."""
