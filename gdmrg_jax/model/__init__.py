"""The networks of GDMRG, and the loading of their pretrained weights."""
