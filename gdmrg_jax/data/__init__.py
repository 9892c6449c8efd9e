"""From a data set folder to training batches."""
