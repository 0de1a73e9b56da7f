"""The names of pdrt's own passes, which plugins and configs need without the passes themselves."""

CLEAN_PASS = "infer_clean_graph_pass"
FC_FUSE_PASS = "fc_fuse_pass"
VIZ_PASS = "graph_viz_pass"
TO_PROGRAM_PASS = "graph_to_program_pass"
LOWER_PASS = "lower_pass"
PLACE_PASS = "place_pass"
FUSE_PASS = "fuse_elementwise_pass"
LOW_PRECISION_PASS = "low_precision_pass"
"""For a backend with a `cost` to add, before FUSE_PASS."""
ATTENTION_PASS = "fuse_gpu_attention_pass"
"""For a backend whose compiler accepts `attention` to add, after FUSE_PASS."""
PROJECTIONS_PASS = "merge_projections_pass"
"""For a backend whose `attention` reads strided operands to add, after ATTENTION_PASS."""
SQUEEZE_EXCITE_PASS = "fuse_squeeze_excite_pass"
"""For a backend whose compiler accepts `squeeze_excite` to add, after FUSE_PASS."""

DEFAULT_PASSES = (
    CLEAN_PASS,
    "trim_regions_pass",
    "sink_transposes_pass",
    "merge_duplicates_pass",
    "simplify_pass",
    "fold_linear_pass",
    "hoist_invariants_pass",
    "allow_fast_sums_pass",
    FUSE_PASS,
    "expand_conv_transpose_pass",
    "unify_sizes_pass",
)
"""The optional passes that a predictor runs, in order. They fuse more than fc_fuse_pass, so it is not one."""
OWN_PASSES = frozenset(
    {
        *DEFAULT_PASSES,
        FC_FUSE_PASS,
        VIZ_PASS,
        TO_PROGRAM_PASS,
        LOWER_PASS,
        PLACE_PASS,
        LOW_PRECISION_PASS,
        ATTENTION_PASS,
        PROJECTIONS_PASS,
        SQUEEZE_EXCITE_PASS,
    }
)
