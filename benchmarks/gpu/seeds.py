"""Lets a model travel without its largest weights, which grow again from their mean and deviation."""

import shutil

import numpy as np

RECIPE = "seeds.npz"


def thin(folder, params, tensors):
    """Replace `params`, a file in `folder`, by a recipe that lacks `tensors`, which are float32."""
    data = bytearray((folder / params).read_bytes())
    spans = [(data.index(each.tobytes()), each.size) for each in tensors]
    for start, count in spans:
        data[start : start + 4 * count] = bytes(4 * count)
    moments = [(each.mean(), each.std()) for each in tensors]
    np.savez_compressed(folder / RECIPE, name=params, rest=np.frombuffer(data, np.uint8), spans=spans, moments=moments)
    (folder / params).unlink()


def grow(folder, target):
    """Write the whole model to `target`."""
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns(RECIPE))
    with np.load(folder / RECIPE) as recipe:
        data, random = recipe["rest"], np.random.default_rng(0)
        for (start, count), (mean, deviation) in zip(recipe["spans"], recipe["moments"]):
            draws = random.standard_normal(count, np.float32) * np.float32(deviation) + np.float32(mean)
            data[start : start + 4 * count] = draws.view(np.uint8)
        data.tofile(target / str(recipe["name"]))
