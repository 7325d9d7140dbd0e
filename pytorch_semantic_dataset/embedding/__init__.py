"""Descriptions to unit vectors, each computed once."""
