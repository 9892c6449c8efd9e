"""AGIRA's part of the page."""
