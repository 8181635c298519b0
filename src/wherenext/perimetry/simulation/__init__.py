"""Simulated patients taking exams."""
