"""The Paddle op types of layers with weights, and of their quantisation."""

from collections.abc import Collection

CONVOLUTIONS = frozenset({"conv2d", "conv3d", "depthwise_conv2d", "fused_conv2d"})
PRODUCTS = frozenset({"fc", "linear_v2", "matmul", "matmul_v2", "matmul_with_flatten", "mul", "fused_matmul"})
QUANTIZATION = frozenset(
    {"quantize_linear", "dequantize_linear", "dequantize_abs_max", "fake_dequantize_max_abs"}
    | {"fake_quantize_abs_max", "fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max"}
    | {"fake_quantize_dequantize_abs_max", "fake_quantize_dequantize_moving_average_abs_max"}
    | {"fake_channel_wise_quantize_abs_max", "fake_channel_wise_dequantize_max_abs"}
    | {"fake_channel_wise_quantize_dequantize_abs_max"}
)


def with_families(op_types: Collection[str]) -> frozenset[str]:
    """Paddle's fusions rename the ops of a family among themselves, so a user who names one means them all."""
    families = (family for family in (CONVOLUTIONS, PRODUCTS) if not family.isdisjoint(op_types))
    return frozenset(op_types).union(*families)
