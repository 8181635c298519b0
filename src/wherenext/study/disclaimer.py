"""The line that every clinical result carries."""

DISCLAIMER = "wherenext is research software, not a medical device."
