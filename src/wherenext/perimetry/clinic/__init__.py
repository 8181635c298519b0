"""Exams that are written down as they go, so that they outlive the process that gives them."""
