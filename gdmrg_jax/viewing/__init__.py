"""GDMRG's part of the page."""
