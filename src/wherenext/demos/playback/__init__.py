"""Recordings played through an agent."""
