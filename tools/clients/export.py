"""Export small seeded models for the toolkits into a folder. It runs in their environment, on real Paddle 2.6."""

import string
import sys
from pathlib import Path

import yaml
from offline import go_offline

FOLDER = Path(sys.argv[1])
go_offline(FOLDER / "home")

import paddle  # noqa: E402
from paddle import nn  # noqa: E402
from paddle.static import InputSpec  # noqa: E402
from paddlenlp.transformers import UIE, ErnieConfig, ErnieForSequenceClassification, ErnieTokenizer  # noqa: E402

PICTURES = InputSpec([None, 3, None, None], name="x")


class Layout(nn.Layer):
    """Finds a title above a paragraph on any page. Only their scores come from the pixels."""

    def __init__(self):
        super().__init__()
        self.features = nn.Conv2D(3, 2, 8, stride=8)

    def forward(self, image, scale_factor):
        scores = nn.functional.sigmoid(self.features(image).mean([0, 2, 3]) / 4 + 2).unsqueeze(1)
        corners = paddle.to_tensor([[4.0, 10, 316, 58], [4, 60, 316, 310]]) / scale_factor.flip(1).tile([1, 2])
        return paddle.concat([paddle.to_tensor([[0.0], [1.0]]), scores, corners], 1), paddle.full([1], 2, "int32")


def save(layer, prefix, *inputs):
    layer.eval()
    paddle.jit.save(layer, str(FOLDER / prefix), list(inputs))


def describe(path, description):
    (FOLDER / path).write_text(yaml.safe_dump(description))


def save_language_model(kind, prefix, *inputs):
    folder = FOLDER / prefix.partition("/")[0]
    folder.mkdir()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase, *"百度是一家高科技公司"]
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = ErnieConfig(vocab_size=len(tokens), num_labels=3, initializer_range=0.3, **sizes)
    config.architectures = [kind.__name__]
    config.save_pretrained(folder)
    ErnieTokenizer(str(folder / "vocab.txt")).save_pretrained(folder)
    save(kind(config), prefix, *(InputSpec([None, None], "int64", name) for name in inputs))


paddle.seed(0)
head = nn.AdaptiveMaxPool2D(1), nn.Flatten(), nn.Linear(16, 1000), nn.Softmax()
save(nn.Sequential(nn.Conv2D(3, 16, 3, stride=2), nn.Hardswish(), *head), "classifier/inference", PICTURES)

save(nn.Sequential(nn.Conv2D(3, 8, 3), nn.ReLU(), nn.Conv2D(8, 4, 1)), "segmenter/model", PICTURES)
steps = [{"type": "Resize", "target_size": [48, 32]}, {"type": "Normalize"}]
describe(
    "segmenter/deploy.yaml", {"Deploy": {"model": "model.pdmodel", "params": "model.pdiparams", "transforms": steps}}
)

save(Layout(), "layout/inference", InputSpec([1, 3, 320, 320], name="image"), InputSpec([1, 2], name="scale_factor"))
steps = [{"type": "Resize", "target_size": [320, 320]}, {"type": "NormalizeImage"}, {"type": "Permute"}]
labels = {"label_list": ["doc_title", "text"], "draw_threshold": 0.5}
describe("layout/inference.yml", {"Global": {"model_name": "PP-DocLayout-S"}, "Preprocess": steps, **labels})

vocoder = nn.Sequential(nn.Conv1D(8, 16, 3), nn.LeakyReLU(), nn.Conv1DTranspose(16, 1, 8, stride=4), nn.Tanh())
save(vocoder, "vocoder/voice", InputSpec([1, 8, None], name="mel"))

save_language_model(ErnieForSequenceClassification, "topics/model", "input_ids", "token_type_ids")
save_language_model(UIE, "spans/model", "input_ids", "token_type_ids", "position_ids", "attention_mask")
