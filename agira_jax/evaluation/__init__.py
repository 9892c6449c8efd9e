"""AGIRA's benchmarks."""
