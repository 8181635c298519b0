"""Exams over HTTP: a JSON API for headsets, and a page for visitors."""
