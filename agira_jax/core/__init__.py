"""What both systems share. It knows neither paper, and is not public."""
