"""The statistics of the post hoc audit."""
