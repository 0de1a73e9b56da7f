"""Generates the machine code and the step tables of compiled segments."""
