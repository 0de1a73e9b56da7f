"""Exports a BERT token classifier from Hugging Face's files. Run it with Paddle's Python: export_tagger.py FROM TO."""

import json
import sys
from pathlib import Path

import paddle
from paddle.nn import functional
from paddle.nn.initializer import Assign
from safetensors.numpy import load_file


class Tagger:
    def __init__(self, folder):
        self.config = json.loads((folder / "config.json").read_text())
        arrays = {
            name: each for name, each in load_file(folder / "model.safetensors").items() if each.dtype == "float32"
        }
        self.weights = {
            name.removeprefix("bert."): paddle.create_parameter(each.shape, "float32", default_initializer=Assign(each))
            for name, each in arrays.items()
        }

    def linear(self, x, name):
        return paddle.matmul(x, self.weights[f"{name}.weight"], transpose_y=True) + self.weights[f"{name}.bias"]

    def normalised(self, x, name):
        scale, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, scale.shape, scale, bias, self.config["layer_norm_eps"])

    def block(self, x, name):
        heads, width = self.config["num_attention_heads"], self.config["hidden_size"]
        q, k, v = (
            self.linear(x, f"{name}.attention.self.{part}")
            .reshape([0, 0, heads, width // heads])
            .transpose([0, 2, 1, 3])
            for part in ("query", "key", "value")
        )
        scores = functional.softmax(paddle.matmul(q, k, transpose_y=True) * (width // heads) ** -0.5)
        mixed = paddle.matmul(scores, v).transpose([0, 2, 1, 3]).reshape([0, 0, width])
        x = self.normalised(x + self.linear(mixed, f"{name}.attention.output.dense"), f"{name}.attention.output")
        hidden = functional.gelu(self.linear(x, f"{name}.intermediate.dense"))
        return self.normalised(x + self.linear(hidden, f"{name}.output.dense"), f"{name}.output")

    def __call__(self, tokens):
        indices = {"word": tokens, "position": paddle.ones_like(tokens).cumsum(1) - 1, "token_type": tokens * 0}
        tables = [self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in indices]
        x = self.normalised(paddle.add_n(list(map(functional.embedding, indices.values(), tables))), "embeddings")
        for index in range(self.config["num_hidden_layers"]):
            x = self.block(x, f"encoder.layer.{index}")
        return functional.softmax(self.linear(x, "classifier"))


if __name__ == "__main__":
    paddle.enable_static()
    start, main = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, start):
        tokens = paddle.static.data("tokens", [-1, -1], "int64")
        tags = Tagger(Path(sys.argv[1]))(tokens)
    (executor := paddle.static.Executor()).run(start)
    paddle.static.save_inference_model(f"{sys.argv[2]}/model", [tokens], [tags], executor, program=main)
