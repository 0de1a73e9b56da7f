"""Rewrites of the core graph. Each is a function of the graph that says whether it changed anything."""

from collections.abc import Callable

from pdrt.graph import Graph
from pdrt.passes.core.fast_sums import allow_fast_sums
from pdrt.passes.core.fusion import fuse_elementwise
from pdrt.passes.core.linear import fold_linear
from pdrt.passes.core.regions import hoist_invariants, trim_regions
from pdrt.passes.core.simplify import merge_duplicates, simplify
from pdrt.passes.core.subpixel import expand_conv_transpose
from pdrt.passes.core.transposes import sink_transposes
from pdrt.passes.core.unify import unify_sizes

OPTIMISATIONS: dict[str, Callable[[Graph], bool]] = {
    "trim_regions_pass": trim_regions,
    "sink_transposes_pass": sink_transposes,
    "merge_duplicates_pass": merge_duplicates,
    "simplify_pass": simplify,
    "fold_linear_pass": fold_linear,
    "hoist_invariants_pass": hoist_invariants,
    "allow_fast_sums_pass": allow_fast_sums,
    "fuse_elementwise_pass": fuse_elementwise,
    "expand_conv_transpose_pass": expand_conv_transpose,
    "unify_sizes_pass": unify_sizes,
}
"""By name, in the order in which they run."""
