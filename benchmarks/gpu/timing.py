"""Checks or times one engine on one model, in a process of its own, and prints the results as JSON on the last line.

Inputs start on the GPU, outputs stay there, and each call waits for its result, in every engine.
"""

import argparse
import contextlib
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
from inputs import inputs_for

WARM_UPS, CALLS, REPEATS = 5, 50, 200


def milliseconds(call, feeds):
    times = []
    for inputs in feeds:
        start = time.perf_counter()
        call(*inputs)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def steady(call, inputs, args):
    milliseconds(call, [inputs] * (1 if args.rehearse else WARM_UPS))
    return milliseconds(call, [inputs] * (1 if args.rehearse else CALLS))


@contextlib.contextmanager
def loaded(args):
    """The model on the GPU. A kernel that pdrt refuses is a failure here, and not a quiet fallback."""
    import pdrt

    with contextlib.ExitStack() as stack:
        if args.rehearse:
            from cupy_standin.uncompiled import by_twins

            stack.enter_context(by_twins())
        warnings.filterwarnings("error", category=RuntimeWarning, module="pdrt_backends")
        model = pdrt.load(args.models / args.name, device="gpu", precision=args.precision)
        if not model.engine.backend.compiler:
            raise SystemExit("The generated kernels are off. They need Triton 3.6 to 3.9, and compute capability 8.")
        yield model


def error_of(model, args):
    """Against the CPU's plain kernels, as a share of their largest value."""
    import pdrt

    sample, plain = inputs_for(args.name, 1), pdrt.load(args.models / args.name, compiled=False)
    pairs = zip(model(*sample).values(), plain(*sample).values())
    return float(np.max([np.abs(got - want).max() / max(np.abs(want).max(), 1e-2) for got, want in pairs]))


def check_answers(args):
    """Repeats are launched, then captured, then replayed. A race in a kernel would make some differ."""
    with loaded(args) as model:
        results = {"error": error_of(model, args), "distinct": 1}
        for batch in args.batches:
            inputs, runs = inputs_for(args.name, batch), range(3 if args.rehearse else REPEATS)
            answers = {hash(tuple(each.tobytes() for each in model(*inputs).values())) for _ in runs}
            results["distinct"] = max(results["distinct"], len(answers))
        return results


def time_pdrt(args):
    with loaded(args) as model:
        import cupy

        def on_gpu(batch, width=None):
            return [cupy.asarray(array) for array in inputs_for(args.name, batch, width)]

        def call(*inputs):
            model(*inputs, to_host=False)

        results = {str(batch): steady(call, on_gpu(batch), args) for batch in args.batches}
        results["error"] = error_of(model, args)
        if args.name.endswith("_rec"):
            widths = range(328, 328 + 8 * (2 if args.rehearse else CALLS), 8)
            feeds = [on_gpu(min(args.batches[-1], 8), width) for width in reversed(widths)]
            unseen = milliseconds(call, feeds)
            milliseconds(call, feeds)
            results["unseen"] = unseen / milliseconds(call, feeds)
        return results


def time_torch(args):
    import torch
    from networks import Deployed

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    dtype, device = torch.float16 if args.precision == "float16" else torch.float32, "cpu" if args.rehearse else "cuda"
    network = Deployed(args.name, dtype).to(device)
    if args.engine == "compiled":
        network = torch.compile(network, mode="reduce-overhead", dynamic=False)

    def call(*inputs):
        torch.compiler.cudagraph_mark_step_begin()
        network(*inputs)
        torch.get_device_module(device).synchronize()

    def on_device(batch):
        return [torch.from_numpy(array).to(device) for array in inputs_for(args.name, batch)]

    with torch.inference_mode():
        return {str(batch): steady(call, on_device(batch), args) for batch in args.batches}


def main():
    jobs = {"answers": check_answers, "pdrt": time_pdrt, "eager": time_torch, "compiled": time_torch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=jobs)
    parser.add_argument("name")
    parser.add_argument("precision")
    parser.add_argument("batches", type=int, nargs="+")
    parser.add_argument("--models", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    args = parser.parse_args()
    print(json.dumps(jobs[args.engine](args)))


if __name__ == "__main__":
    main()
