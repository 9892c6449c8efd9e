"""Fitting a trained model to a user's own labels. All of it is ours, not the paper's."""
