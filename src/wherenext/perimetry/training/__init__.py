"""Fitting our model and RLPeri, and the export. No other part of perimetry imports torch."""
