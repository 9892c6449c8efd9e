"""From users' files to the data set folder, and from there to batches."""
