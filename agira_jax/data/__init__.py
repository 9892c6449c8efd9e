"""From a data set folder to AGIRA's four-state batches."""
