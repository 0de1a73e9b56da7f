"""Links and runs compiled segments. It imports no kernel generator, so a cached model starts without them."""
