"""Variants of a system, trained over several seeds and compared in one table."""
