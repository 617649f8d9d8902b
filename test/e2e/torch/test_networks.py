"""Small random-weight configurations of real networks: wholly native, and as eager torch has it."""

import pytest
import torch
import transformers as tf
from torch import nn

import ge_mlir

from helpers import oracle
from helpers.torch_cases import arrays, assert_same, check, eager, script, tensors, trace

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
IMAGES = tensors("2x3x32x32")


def tokens(batch=2, length=9):
    ids = torch.randint(50, (batch, length), generator=torch.Generator().manual_seed(0))
    mask = torch.ones_like(ids)
    mask[-1, -3:] = 0
    return ids, mask


class Network(nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options
        for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d)):
            norm.running_mean.normal_(0, 0.2)
            norm.running_var.uniform_(0.5, 2)
        self.eval()

    def forward(self, x, mask=None):
        return self.model(x, **self.options, **({} if mask is None else {"attention_mask": mask}))[
            0
        ]


def resnet():
    config = tf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1])
    return Network(tf.ResNetForImageClassification(config)), IMAGES


def bert():
    return Network(tf.BertModel(tf.BertConfig(vocab_size=50, **SMALL))), tokens()


def gpt2():
    config = tf.GPT2Config(vocab_size=50, n_embd=32, n_layer=2, n_head=2, n_positions=32)
    return Network(tf.GPT2LMHeadModel(config), use_cache=False), tokens()


def vit():
    config = tf.ViTConfig(image_size=32, patch_size=8, **SMALL)
    return Network(tf.ViTForImageClassification(config)), IMAGES


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


every_network = pytest.mark.parametrize("make", [resnet, bert, gpt2, vit])


@every_network
def test_traced(make):
    model, inputs = make()
    module = ge_mlir.from_torch(trace(model, inputs), inputs)
    check(module, model, inputs)
    session = oracle.session(ge_mlir.to_onnx(module))
    feed = dict(zip((port.name for port in session.get_inputs()), arrays(inputs), strict=True))
    assert_same(session.run(None, feed), eager(model, inputs))


@every_network
def test_torch_compile(make):
    (model, inputs), results = make(), []
    options = {"on_compile": results.append, "jobs": 1}
    compiled = torch.compile(model, backend="ge_mlir", fullgraph=True, options=options)
    assert_same(eager(compiled, inputs), eager(model, inputs))
    assert [result.fallbacks for result in results] == [[]]


def test_exported_with_dynamic_shapes():
    model, inputs = bert()
    sizes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    module = ge_mlir.from_torch(torch.export.export(model, inputs, dynamic_shapes=(sizes, sizes)))
    assert "tensor<?x?xi64>" in ge_mlir.to_mlir(module)
    check(module, model, tokens(3, 5))


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(4),
            nn.ConvTranspose2d(8, 8, 2, 2),
            nn.GroupNorm(2, 8),
            nn.Upsample(scale_factor=0.25, mode="bilinear"),
            nn.Dropout(),
            nn.AdaptiveAvgPool2d((2, 4)),
            nn.Flatten(2),
        )
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.attention = nn.MultiheadAttention(8, 2)
        self.lstm, self.gru = nn.LSTM(8, 4, bidirectional=True), nn.GRU(8, 4)

    def forward(self, x):
        y = self.encoder(self.stem(x))
        y, shares = self.attention(y, y, y)
        return self.gru(self.lstm(y)[0])[1], shares


@pytest.mark.parametrize(
    "capture",
    [
        lambda model: script(model),
        lambda model: trace(model, IMAGES),
        lambda model: torch.export.export(model, IMAGES),
    ],
    ids=["script", "trace", "export"],
)
def test_the_layers_of_torch_nn(capture):
    model = Layers().eval()
    module = ge_mlir.from_torch(capture(model), IMAGES)
    assert_same(ge_mlir.evaluate(module, arrays(IMAGES)), eager(model, IMAGES))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_frozen():
    model, inputs = resnet()
    module = ge_mlir.from_torch(torch.jit.freeze(trace(model, inputs)), inputs)
    assert_same(ge_mlir.evaluate(module, arrays(inputs)), eager(model, inputs))
