"""Perimeters that show the flashes. None of this has been tried on hardware."""
