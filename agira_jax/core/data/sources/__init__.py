"""One file for each layout that `prepare` reads. Each has a `list_images` that returns a Listing."""
