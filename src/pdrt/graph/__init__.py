"""One graph class for two vocabularies: Paddle's ops (the program graph) and pdrt's own (the core graph)."""

from pdrt.graph.ir import Graph, Kind, Node, Origin, Value

__all__ = ["Graph", "Kind", "Node", "Origin", "Value"]
