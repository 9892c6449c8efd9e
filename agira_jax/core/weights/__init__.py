"""Reading pretrained weights and writing exports."""
