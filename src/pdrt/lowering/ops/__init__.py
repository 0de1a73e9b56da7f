"""The lowerings of ordinary ops, by family."""
