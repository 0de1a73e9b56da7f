"""Ops that only GPU builds of Paddle run. Their answers are worked out from their definitions, by hand or in loops."""

import numpy as np
import pytest
from model_files import Legacy, Pir, pir_attr, pir_type
from one_op import f32, i64

import pdrt
from pdrt.errors import UnsupportedError

both_formats = pytest.mark.parametrize("dialect", ["legacy", "1"])


def drawn(*shapes):
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, shape).astype("float32") for shape in shapes]


def vector(model, members):
    value = model.op("0.combine", *members)
    model.ops[-1]["O"][0]["TT"] = {"#": "0.t_vec", "D": [pir_type()] * len(members)}
    return value


def answers(folder, dialect, kind, inputs, outputs, **attrs):
    """`inputs` has every slot in PIR's order, each with an array, a list of arrays, or None."""
    model, arrays = Legacy() if dialect == "legacy" else Pir(), []

    def declare(x):
        name, shape = f"x{len(arrays)}", x.shape if x.dtype.kind == "i" else (-1,) * x.ndim
        arrays.append(x)
        if dialect == "legacy":
            model.feed(name, len(arrays) - 1, shape, x.dtype.name)
            return name
        value = model.data(name, shape)
        if x.dtype.kind == "i":
            model.ops[-1]["A"][1]["AT"]["D"], model.ops[-1]["O"][0]["TT"]["D"][0]["#"] = "int64", "0.t_i64"
        return value

    given = {slot: x if isinstance(x, list) else [x] for slot, x in inputs.items() if x is not None}
    slots = {slot: list(map(declare, each)) for slot, each in given.items()}
    if dialect == "legacy":
        model.op(kind, slots, {slot: slot for slot in outputs}, **attrs)
        model.fetch(*outputs)
    else:
        joined = {slot: vector(model, each) if each[1:] else each[0] for slot, each in slots.items()}
        last = model.op(f"{dialect}.{kind}", *(joined.get(slot, 0) for slot in inputs), results=len(outputs), **attrs)
        model.fetch(*range(last + 1 - len(outputs), last + 1))
    return list(pdrt.load(model.save(folder))(*arrays).values())


def assert_close(got, want):
    for each, wanted in zip(got, want, strict=True):
        np.testing.assert_allclose(each, np.array(wanted, "float32"), rtol=1e-4, atol=1e-5)
        assert (each.dtype, each.shape) == (np.float32, np.shape(wanted))


@both_formats
@pytest.mark.parametrize(("shared", "causal", "masked"), [(4, False, False), (2, True, False), (1, False, True)])
def test_flash_attention_follows_its_definition(tmp_path, dialect, shared, causal, masked):
    q, k, v, mask = drawn((2, 3, 4, 5), (2, 4, shared, 5), (2, 4, shared, 5), (2, 1, 3, 4))
    want = np.zeros_like(q)
    for batch, step, head in np.ndindex(2, 3, 4):
        seen, owner = step + 2 if causal else 4, head * shared // 4
        scores = k[batch, :seen, owner] @ q[batch, step, head] / np.sqrt(5) + masked * mask[batch, 0, step, :seen]
        want[batch, step, head] = np.average(v[batch, :seen, owner], axis=0, weights=np.exp(scores))
    inputs = {"q": q, "k": k, "v": v, "fixed_seed_offset": None, "attn_mask": mask if masked else None}
    assert_close(answers(tmp_path, dialect, "flash_attn", inputs, ["out"], causal=causal), [want])


def test_flash_attention_refuses_dropout(tmp_path):
    with pytest.raises(UnsupportedError, match=r"dropout=0\.5"):
        inputs = dict(zip("qkv", drawn(*[(1, 1, 1, 2)] * 3)))
        answers(tmp_path, "1", "flash_attn", inputs, ["out"], dropout=0.5, is_test=False)


@pytest.mark.parametrize(
    ("dialect", "kind"), [("legacy", "rms_norm"), ("1", "rms_norm"), ("1", "fused_rms_norm_quant")]
)
def test_rms_norm_adds_the_residual_and_bias_first(tmp_path, dialect, kind):
    inputs = {"x": f32([1, 1]), "bias": f32(0, 2), "residual": f32([0, 4]), "norm_weight": f32(6, 12)}
    inputs["norm_bias"] = f32(10, 20)
    got = answers(tmp_path, dialect, kind, inputs, ["out", "residual_out"], epsilon=11.0, begin_norm_axis=1)
    assert_close(got, [[[11, 34]], [[1, 7]]])  # the root of (1 + 49) / 2 + 11 is 6


def test_the_later_rms_norm_takes_a_gain_and_a_shape(tmp_path):
    inputs, shape = {"x": f32([[1], [7]]), "scale": f32([5], [10])}, {"#": "0.a_array", "D": [pir_attr(2), pir_attr(1)]}
    got = answers(tmp_path, "1", "rms_norm", inputs, ["y"], normalized_shape=shape, epsilon=0.0)
    assert_close(got, [[[[1], [14]]]])


@both_formats
@pytest.mark.parametrize("form", ["no tables", "neighbours", "halves", "positions", "time major"])
def test_rotary_embedding_turns_each_pair(tmp_path, dialect, form):
    q, k, v = drawn((2, 3, 2, 4), (2, 3, 1, 4), (2, 3, 1, 4))
    ids = i64([4, 0, 1], [2, 2, 3]) if form == "positions" else i64(range(3), range(3))
    angles = np.arange(5)[:, None] / np.array([1, 100])
    first, second = (slice(2), slice(2, 4)) if form == "halves" else (slice(0, 4, 2), slice(1, 4, 2))
    table, want = np.zeros((1, 5, 1, 4), "float32"), [np.zeros_like(x) for x in (q, k, v)]
    table[0, :, 0, first] = table[0, :, 0, second] = angles
    for x, y in zip((q, k, v), want):
        turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles[ids][:, :, None])
        y[..., first], y[..., second] = turned.real, turned.imag
    if form == "time major":
        q, k, v, *want = (x.swapaxes(0, 1).copy() for x in (q, k, v, *want))
    sin, cos = (None, None) if form == "no tables" else (np.sin(table), np.cos(table))
    inputs = {"q": q, "k": k, "v": v, "sin": sin, "cos": cos, "position_ids": ids if form == "positions" else None}
    attrs = {"use_neox_rotary_style": form != "halves", "time_major": form == "time major"}
    outputs = ["out_q", "out_k", "out_v"]
    assert_close(answers(tmp_path, dialect, "fused_rotary_position_embedding", inputs, outputs, **attrs), want)


@both_formats
@pytest.mark.parametrize(
    ("attrs", "want"),
    [
        ({"activation": "none"}, [[0, -1], [2, -1]]),
        ({"activation": "relu", "trans_x": True}, [[0, 0], [1, 0]]),
        ({"activation": "gelu", "trans_y": True}, [[1.954598, -0.158808], [6, -0.003637]]),
    ],
)
def test_a_product_with_an_epilogue(tmp_path, dialect, attrs, want):
    inputs = {"X": f32([1, 2], [3, 4]), "Y": f32([1, 1], [0, -1]), "Bias": f32(-1, 1 if "trans_y" in attrs else 0)}
    assert_close(answers(tmp_path, dialect, "fused_gemm_epilogue", inputs, ["Out"], **attrs), [want])


def lstm(x, h, c, for_input, for_hidden, bias):
    trace = []
    for step in x:
        admit, keep, new, show = np.split(step @ for_input.T + h @ for_hidden.T + bias, 4, axis=1)
        c = c / (1 + np.exp(-keep)) + np.tanh(new) / (1 + np.exp(-admit))
        h = np.tanh(c) / (1 + np.exp(-show))
        trace.append(h)
    return np.array(trace), h, c


@both_formats
@pytest.mark.parametrize("one_buffer", [True, False])
def test_cudnn_lstm_follows_its_definition(tmp_path, dialect, one_buffer):
    matrices = [(8, 3), (8, 2)] * 2 + [(8, 4), (8, 2)] * 2
    x, h, c, *weights = drawn((5, 3, 3), (4, 3, 2), (4, 3, 2), *matrices, *[(8,)] * 8)
    y, lasts = x, []
    for layer in range(2):
        sides = []
        for index, way in (2 * layer, 1), (2 * layer + 1, -1):
            bias = weights[8 + 2 * index] + weights[9 + 2 * index]
            trace, *last = lstm(y[::way], h[index], c[index], *weights[2 * index : 2 * index + 2], bias)
            sides.append(trace[::way])
            lasts.append(last)
        y = np.concatenate(sides, axis=2)
    stored = np.concatenate([each.ravel() for each in weights]) if one_buffer else None
    inputs = {"Input": x, "InitH": h, "InitC": c, "W": stored, "WeightList": None if one_buffer else weights}
    attrs = {"hidden_size": 2, "num_layers": 2, "is_bidirec": True}
    assert_close(
        answers(tmp_path, dialect, "cudnn_lstm", inputs, ["Out", "LastH", "LastC"], **attrs), [y, *zip(*lasts)]
    )


@pytest.mark.parametrize("dialect", ["legacy", "3"])
def test_deformable_attention_sums_samples_of_each_level(tmp_path, dialect):
    values, locations, weights = drawn((2, 14, 2, 3), (2, 4, 2, 2, 3, 2), (2, 4, 2, 2, 3))
    locations, shapes, starts = locations * np.float32(0.7) + np.float32(0.5), i64([3, 4], [1, 2]), i64(0, 12)
    want = np.zeros((2, 4, 2, 3))
    for index in np.ndindex(weights.shape):
        batch, query, head, level, _ = index
        x, y = locations[index] * shapes[level, ::-1] - 0.5
        for pixel, (row, column) in enumerate(np.ndindex(*shapes[level]), starts[level]):
            share = max(1 - abs(y - row), 0) * max(1 - abs(x - column), 0)
            want[batch, query, head] += weights[index] * share * values[batch, pixel, head]
    inputs = {"Value": values, "SpatialShapes": shapes, "LevelIndex": starts, "SamplingLocations": locations}
    got = answers(tmp_path, dialect, "ms_deformable_attn", inputs | {"AttentionWeights": weights}, ["Out"])
    assert_close(got, [want.reshape(2, 4, 6)])
