"""Paddle's C and C++ interfaces. Headers and libraries are generated from the tables `legacy`, `current` and `cpp`."""
