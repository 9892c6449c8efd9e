"""Scores for generated reports: their wording, and the findings that they state."""
