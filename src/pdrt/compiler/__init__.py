"""From a program to a compiled model: the passes, then scheduling, and the backend's compiler."""
