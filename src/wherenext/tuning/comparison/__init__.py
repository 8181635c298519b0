"""Searchers compared on tables of past trials."""
