"""How a backend finds the kernel for a node."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from pdrt.graph import Node

Kernel = TypeVar("Kernel")


class KernelTable(Generic[Kernel]):
    """Each kernel names its ops and the nodes that it takes. No two may take the same node, so order never decides."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[Callable[[Node], bool], Kernel]]] = {}

    def register(self, *ops: str, when: Callable[[Node], bool] = lambda node: True) -> Callable[[Kernel], Kernel]:
        def add(kernel: Kernel) -> Kernel:
            for op in ops:
                self._entries.setdefault(op, []).append((when, kernel))
            return kernel

        return add

    def __iter__(self) -> Iterator[Kernel]:
        return (kernel for entries in self._entries.values() for _, kernel in entries)

    def find(self, node: Node) -> Kernel | None:
        found = [kernel for takes, kernel in self._entries.get(node.op, ()) if takes(node)]
        assert len(found) < 2, f"{found} all take {node}"
        return found[0] if found else None
