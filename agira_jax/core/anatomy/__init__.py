"""The lungs and the heart of any radiograph, and what looks wrong with an image."""
