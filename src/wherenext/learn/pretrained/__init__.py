"""Pretrained image encoders: by a hub name, from a folder, or from any torch module."""
