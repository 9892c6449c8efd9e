"""What AGIRA hands to the training loop, and what it does around it."""
