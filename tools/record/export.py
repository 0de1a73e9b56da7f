"""Turn a table row into a model's files, with whichever Paddle this interpreter has. Runs on Python 3.7."""

import json
import re
from unittest import mock

import numpy as np
import paddle
import table

RELEASE = paddle.__version__
IS_FLUID, IS_PIR = RELEASE == table.V1, RELEASE == table.V3
base = paddle.fluid if IS_FLUID else paddle.base
static = paddle.fluid if IS_FLUID else paddle.static
framework_pb2 = base.framework.framework_pb2


class Inputs:
    """Declares a row's feeds and weights in the current program."""

    def __init__(self, dynamic):
        self.dynamic = dynamic
        self.feeds, self.variables, self.weights = {}, [], {}

    def declare(self, value):
        if isinstance(value, list):
            return [self.declare(item) for item in value]
        if isinstance(value, table.weight):
            return self._weight(value.array)
        return self._feed(value) if isinstance(value, table.feed) else value

    def _feed(self, value):
        name, (array, lod) = f"x{len(self.feeds)}", value.at(0)
        self.feeds[name] = value
        self.variables.append(static.data(name, value.declared(self.dynamic), array.dtype.name, len(lod)))
        return self.variables[-1]

    def _weight(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        shape, dtype = list(array.shape), array.dtype.name
        if IS_PIR and paddle.framework.in_pir_mode():
            return paddle.pir.core.create_parameter(dtype, shape, name, initializer=paddle.nn.initializer.Constant(0))
        block = static.default_main_program().global_block()
        return block.create_var(name=name, shape=shape, dtype=dtype, persistable=True)


def export(row, dynamic, folder):
    """Write `row` into `folder`, declaring sizes as -1 where `dynamic(axis)` holds. Return its feeds by name."""
    table.stream.seed(1)
    if row.style == "jit":
        feeds = _export_jit(row, dynamic, folder)
    elif row.style == "op" and IS_PIR:
        with paddle.pir_utils.OldIrGuard():
            feeds = _export_static(row, dynamic, folder)
        _translate_to_pir(folder)
    else:
        feeds = _export_static(row, dynamic, folder)
    return feeds


def _export_static(row, dynamic, folder):
    main, startup, inputs = static.Program(), static.Program(), Inputs(dynamic)
    with static.program_guard(main, startup), base.unique_name.guard(), static.scope_guard(base.core.Scope()):
        if row.style == "op":
            results = _append_op(row, inputs, main.global_block())
        else:
            results = row.function(base.layers if row.style == "fluid" else paddle, *inputs.declare(row.inputs))
        results = list(results) if isinstance(results, (list, tuple)) else [results]
        executor = static.Executor(base.CPUPlace())
        if row.style != "op":
            executor.run(startup)
        for name in sorted({parameter.name for parameter in main.global_block().all_parameters()}):
            if name not in inputs.weights:
                initial = np.array(static.global_scope().var(name).get_tensor())
                inputs.weights[name] = _learned(initial) if row.style == "block" else _stand_in(initial)
        for name, array in inputs.weights.items():
            static.global_scope().var(name).get_tensor().set(array, base.CPUPlace())
        if IS_FLUID:
            # 1.8.5 would end each output with a `scale` by 1, which has no kernel for bool or float16.
            with mock.patch.object(base.layers, "scale", lambda result, *_, **__: result):
                base.io.save_inference_model(
                    str(folder), list(inputs.feeds), results, executor, main, "model.pdmodel", "model.pdiparams"
                )
        else:
            static.save_inference_model(str(folder / "model"), inputs.variables, results, executor, program=main)
    return inputs.feeds


def _stand_in(initial):
    """Low-entropy values for a parameter. One that starts as ones is a scale or a variance, and stays positive."""
    if initial.dtype.kind != "f":
        return initial
    low, high = (0.5, 1.5) if (initial == 1).all() else (-0.75, 0.75)
    return table.floats(*initial.shape, low=low, high=high, dtype=initial.dtype)


def _learned(initial):
    if initial.ndim < 2:
        return _stand_in(initial)
    return table.learned(*initial.shape, fan_in=len(initial) if initial.ndim == 2 else initial[0].size)


def _append_op(row, inputs, block):
    kind = row.name.split(".")[0]
    proto = base.framework.OpProtoHolder.instance().get_op_proto(kind)
    wanted = [re.search(r"\w+", spec).group() for spec in row.outputs]
    for given, slots in (row.inputs, proto.inputs), (wanted, proto.outputs):
        unknown = set(given) - {slot.name for slot in slots}
        if unknown:  # append_op would drop them in silence
            raise ValueError(f"{kind} has no slot {sorted(unknown)}, only {[slot.name for slot in slots]}")
    operands = {slot: inputs.declare(value) for slot, value in row.inputs.items()}
    attrs = {key: inputs.declare(value) for key, value in row.attrs.items() if value is not table.ABSENT}
    arrays = [value.at(0)[0] for value in inputs.feeds.values()] + list(inputs.weights.values())
    required = ["~" + slot.name for slot in proto.outputs if not slot.dispensable and slot.name not in wanted]
    outputs, results = {}, []
    for spec in row.outputs + required:
        slot, count, dtype, source = re.fullmatch(r"~?(\w+)(?:\*(\d+))?(?::(\w+))?(?:=(\w+))?", spec).groups()
        source = source or {"MeanOut": "Mean", "VarianceOut": "Variance"}.get(slot)  # batch norm insists on it
        dtype = dtype or (arrays[0].dtype.name if arrays else "float32")
        if source:
            outputs[slot] = [operands[source]]
        else:
            outputs[slot] = [block.create_var(name=f"{slot}_{i}", dtype=dtype) for i in range(int(count or 1))]
        results += [] if spec.startswith("~") else outputs[slot]
    block.append_op(type=kind, inputs=operands, outputs=outputs, attrs=attrs)
    return results


def _export_jit(row, dynamic, folder):
    feeds = {f"x{number}": value for number, value in enumerate(row.inputs)}
    specs = [static.InputSpec(v.declared(dynamic), v.at(0)[0].dtype.name, name) for name, v in feeds.items()]
    with base.dygraph.guard(base.CPUPlace()), base.unique_name.guard():
        model = row.function(paddle)
        if isinstance(model, paddle.nn.Layer):
            model.eval()
            for parameter in model.parameters():
                parameter.set_value(_stand_in(parameter.numpy()))
        paddle.jit.save(paddle.jit.to_static(model, input_spec=specs, full_graph=True), str(folder / "model"))
    return feeds


def _translate_to_pir(folder):
    """Replace the legacy program by Paddle's own translation, with `data` ops for feeds as a PIR export has."""
    with paddle.pir_utils.OldIrGuard():
        program = static.Program.parse_from_string((folder / "model.pdmodel").read_bytes())
        block = program.global_block()
        feeds = sorted((op.attr("col"), op.output("Out")[0]) for op in block.ops if op.type == "feed")
        for _ in feeds:
            block._remove_op(0)
        for position, name in feeds:
            variable = block.var(name)
            attrs = {"name": name, "shape": list(variable.shape), "dtype": int(variable.dtype), "place": 0}
            block._insert_op(position, type="data", inputs={}, outputs={"out": variable}, attrs=attrs)
    (folder / "model.pdmodel").unlink()
    base.core.serialize_pir_program(paddle.pir.translate_to_pir(program.desc), str(folder / "model.json"))


def optimise(folder):
    """Have the predictor rewrite the model for oneDNN, and return the folder of what it saves."""
    suffix, target = ".json" if IS_PIR else ".pdmodel", folder / "optimised"
    config = paddle.inference.Config(str(folder / ("model" + suffix)), str(folder / "model.pdiparams"))
    config.enable_mkldnn()
    config.enable_save_optim_model(True)
    config.set_optim_cache_dir(str(target))
    paddle.inference.create_predictor(config)
    for path in list(target.iterdir()):
        path.rename(path.with_name("model" + path.suffix))
    return target


def tidy(row, folder):
    """Blank the program's call stacks, which hold machine paths. Return its bytes, op types, input and output names."""
    path = folder / ("model.json" if IS_PIR else "model.pdmodel")
    described = _tidy_json(path.read_bytes()) if IS_PIR else _tidy_protobuf(row, path.read_bytes())
    path.write_bytes(described["program"])
    return described


def _tidy_protobuf(row, data):
    program = framework_pb2.ProgramDesc.FromString(data)
    ops = [op for block in program.blocks for op in block.ops]
    for op in ops:
        given = row.attrs if row.style == "op" and op.type == row.name.split(".")[0] else {}
        for attr in list(op.attrs):
            if given.get(attr.name) is table.ABSENT:
                op.attrs.remove(attr)
            elif attr.name == "op_callstack":
                del attr.strings[:]

    def names(kind, side):
        ends = [op for op in ops if op.type == kind]
        ends.sort(key=lambda op: next(attr.i for attr in op.attrs if attr.name == "col"))
        return [getattr(op, side)[0].arguments[0] for op in ends]

    return {
        "program": program.SerializeToString(),
        "ops": sorted({op.type for op in ops}),
        "input_names": names("feed", "outputs"),
        "output_names": names("fetch", "inputs"),
    }


def _tidy_json(data):
    ops = []

    def visit(item):
        if item.get("N") == "op_callstack":
            item["AT"]["D"] = []
        if "O" in item:
            ops.append(item)
        return item

    def attributes(kind):
        return [{attr["N"]: attr["AT"].get("D") for attr in op["A"]} for op in ops if op["#"] == kind]

    document = json.loads(data, object_hook=visit)
    return {
        "program": json.dumps(document, separators=(",", ":")).encode(),
        "ops": sorted({op["#"] for op in ops}),
        "input_names": [attrs["name"] for attrs in attributes("1.data")],
        "output_names": [attrs["name"] for attrs in sorted(attributes("1.fetch"), key=lambda attrs: attrs["col"])],
    }


def answer(folder, runs):
    """Load the saved files afresh and run each {name: (array, LoD)}. The executor uses no oneDNN and no IR passes."""
    executor, answers = static.Executor(base.CPUPlace()), []
    for run in runs:
        with static.scope_guard(base.core.Scope()):
            if IS_FLUID:
                params = "model.pdiparams" if (folder / "model.pdiparams").exists() else None
                program, _, targets = base.io.load_inference_model(str(folder), executor, "model.pdmodel", params)
            else:
                program, _, targets = static.load_inference_model(str(folder / "model"), executor)
            fed = {name: _paddle_tensor(*value) for name, value in run.items()}
            results = executor.run(program, feed=fed, fetch_list=targets, return_numpy=False)
            answers.append([(_array(result), result.lod()) for result in results])
    return answers


def _array(tensor):
    array = np.array(tensor)
    if list(array.shape) != tensor.shape() or (IS_FLUID and not array.size):
        raise ValueError("Paddle loses the shape or dtype of an output that holds no data")
    return array


def _paddle_tensor(array, lod):
    tensor = base.core.DenseTensor() if IS_PIR else base.core.LoDTensor()
    tensor.set(array, base.CPUPlace())
    tensor.set_lod(lod)
    return tensor
