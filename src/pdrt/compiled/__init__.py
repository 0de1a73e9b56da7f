"""What compiling produces, and how it is kept on disk. Nothing here needs a graph."""
