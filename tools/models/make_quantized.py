"""Make the quantised benchmark models, and the float ones that they come from.

onnxruntime's own quantisers write them, as they do for its users. Needs what `make.py` needs.
"""

from functools import partial

import numpy as np

from tools.models import make

FLOAT_MODELS = {
    "resnet50_int8": "resnet50",
    "bert_int8": "bert_dynamic",
    "minilm_int8": "minilm",
    "mobilenet_int8": "rand_mobilenet",
}

_CALIBRATION_BATCHES = 4
_MOBILENET_STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
_MOBILENET_STAGES += [(6, 160, 3, 2), (6, 320, 1, 1)]
"""MobileNetV2's: the expansion, the channels, the number of blocks and the first stride."""


def export_mobilenet(path):
    """MobileNetV2 with seeded weights, scaled so that its activations stay near unit size."""
    import torch
    from torch import nn

    def convolution(inputs, outputs, size=1, stride=1, groups=1, *, is_linear=False):
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
        nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if is_linear else "relu")
        return [layer] if is_linear else [layer, nn.ReLU6()]

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    torch.manual_seed(0)
    layers, channels = convolution(3, 32, 3, 2), 32
    for expansion, width, count, first_stride in _MOBILENET_STAGES:
        for stride in [first_stride, *[1] * (count - 1)]:
            inner = channels * expansion
            block = convolution(channels, inner) if expansion > 1 else []
            block += convolution(inner, inner, 3, stride, inner)
            block += convolution(inner, width, is_linear=True)
            layers += [Residual(*block)] if (stride, width) == (1, channels) else block
            channels = width
    layers += [*convolution(channels, 1280), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(1280, 1000)).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), dynamo=True, verbose=False).save(path)


def float_model(path):
    """The model that the one at `path` is made from, as onnxscript's optimiser leaves it."""
    import onnx_ir
    import onnxscript.optimizer

    source = path.parents[1] / f"{FLOAT_MODELS[path.stem]}.onnx"
    model = onnxscript.optimizer.optimize(onnx_ir.load(source))
    proto = onnx_ir.to_proto(onnx_ir.external_data.load_to_model(model))
    proto.graph.ClearField("value_info")  # the quantisers stop at a stale entry
    return proto


def quantize_dynamically(path):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(float_model(path), path, per_channel=True, weight_type=QuantType.QInt8)


def quantize_statically(path):
    from onnxruntime import quantization

    model, rng = float_model(path), np.random.default_rng(0)
    (port,) = model.graph.input
    shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
    batches = ({port.name: rng.standard_normal(shape, "f")} for _ in range(_CALIBRATION_BATCHES))

    class Batches(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    types = {
        "activation_type": quantization.QuantType.QUInt8,
        "weight_type": quantization.QuantType.QInt8,
    }
    quantization.quantize_static(model, path, Batches(), per_channel=True, **types)


BUILDERS = {
    **{name: make.BUILDERS.get(name, export_mobilenet) for name in FLOAT_MODELS.values()},
    "resnet50_int8": quantize_statically,
    "bert_int8": quantize_dynamically,
    "minilm_int8": partial(make.download_minilm, file="model_quantized.onnx"),
    "mobilenet_int8": quantize_statically,
}

if __name__ == "__main__":
    make.main(BUILDERS, __doc__)
