"""XLA compiles each run of the ops in KERNELS. Every other op goes through NumPy."""

import jax
import jax.numpy as jnp
import numpy as np

from pdrt.ops.fused import interpret
from pdrt.plugins import Backend, EvaluatedSegment

jax.config.update("jax_enable_x64", True)  # Paddle's indices are int64.


def pointwise(*operands, expression):
    return interpret(expression, operands, lambda instruction, arrays: KERNELS[instruction.op](*arrays))


def finish(product, bias=None, *extras, epilogue=()):
    return pointwise(product if bias is None else jnp.add(product, bias), *extras, expression=epilogue)


def conv(x, w, *rest, strides, pads, dilations, groups, epilogue=()):
    axes = "DHW"[-len(strides) :]
    layouts = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    product = jax.lax.conv_general_dilated(x, w, strides, pads, None, dilations, layouts, groups)
    return finish(product, *rest, epilogue=epilogue)


KERNELS = {name: getattr(jnp, name) for name in ("add", "exp", "tanh", "maximum", "minimum")} | {
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "larger": lambda a, b: jnp.where(jnp.greater(a, b), a, b),
    "pointwise": pointwise,
    "conv": conv,
    "matmul": lambda a, b, *rest, epilogue=(): finish(jnp.matmul(a, b), *rest, epilogue=epilogue),
    "reshape": lambda x, shape: jnp.reshape(x, shape),
    "transpose": lambda x, order: jnp.transpose(x, order),
}


class JaxBackend(Backend):
    name, xp, on_host = "jax", jnp, False

    def __init__(self):
        self.compiler = self

    def to_device(self, array):
        return jnp.array(array)  # Unlike asarray, it never shares the caller's memory.

    def to_host(self, array):
        return np.array(array)

    def kernel(self, node, default):
        return KERNELS[node.op] if self.accepts(node) else self.through_numpy(node.op)

    def accepts(self, node):
        fused = node.attrs.get("expression") or node.attrs.get("epilogue") or ()
        return all(each.op in KERNELS for each in (node, *fused)) and all(x.dtype == np.float32 for x in node.operands)

    def compile(self, segment):
        return EvaluatedSegment(segment, self, jax.jit)
