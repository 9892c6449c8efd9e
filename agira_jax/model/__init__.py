"""AGIRA's network and its pretrained weights."""
