"""Episodes spliced together from clips, with scripted labels."""
