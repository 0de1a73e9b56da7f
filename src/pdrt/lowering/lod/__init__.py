"""Sequences: tensors whose rows are grouped by levels of offsets, which Paddle calls a LoD."""
