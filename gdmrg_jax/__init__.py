"""GDMRG: report generation prompted by a graph-tied disease classifier."""
