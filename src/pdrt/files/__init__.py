"""Finds a model's files and tells what they are, without parsing them."""
