"""Make the speech models, a detector with its suppression, and a streaming voice detector.

The last is Silero's, from its makers' package: pip install --no-deps silero-vad.
"""

import shutil
from functools import partial
from importlib.metadata import distribution

import numpy as np
import onnx
from onnx import numpy_helper

from tools.models import make

_KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_SIDE, _CLASSES = 416, 80
_DECODING = """
    places, logits = Split<axis = 1>(raw, parts)
    offsets = Transpose<perm = [0, 2, 1]>(places)
    moves = Sigmoid(offsets)
    scaled = Mul(moves, reach)
    boxes = Add(scaled, anchors)
    scores = Sigmoid(logits)
    picks = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least)
    confidences = GatherND(scores, picks)
    numbers = Gather<axis = 1>(picks, two)
    kept = Gather<axis = 1>(boxes, numbers)
"""


def download(repository, file, path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def copy_silero(path):
    shutil.copyfile(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"), path)


def build_detector(path):
    """One stage, as YOLO has, with random weights: a few thousand of its scores pass."""
    random, weights, lines, anchors = np.random.default_rng(0), {}, [], []

    def convolved(x, inputs, outputs, size=3, stride=1, activates=True):
        name, scale = f"c{len(weights)}", (1.7 / inputs / size**2) ** 0.5
        weights[f"{name}w"] = np.float32(random.normal(0, scale, (outputs, inputs, size, size)))
        settings = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}"
        lines.append(f"{name} = Conv<{settings}>({x}, {name}w)")
        lines.append(f"{name}s = Sigmoid({name}) {name}a = Mul({name}, {name}s)" * activates)
        return f"{name}a" if activates else name

    x, heads = convolved("image", 3, 16, stride=2), []
    for level, width in enumerate((32, 64, 128, 256), 2):
        x = convolved(x, width // 2, width, stride=2)
        lines.append(
            f"r{level} = Add({x}, {convolved(convolved(x, width, width, 1), width, width)})"
        )
        x, stride = f"r{level}", 2**level
        if level > 2:
            head = convolved(convolved(x, width, 64), 64, 4 + _CLASSES, 1, activates=False)
            lines.append(f"h{level} = Reshape({head}, flat)")
            heads.append(f"h{level}")
            cells = range(0, _SIDE, stride)
            anchors += [(column, row, 2 * stride, 2 * stride) for row in cells for column in cells]
    lines.append(f"joined = Concat<axis = 2>({', '.join(heads)}) raw = Sub(joined, prior)")
    weights |= {"anchors": np.float32(anchors), "reach": np.float32([16, 16, 64, 64])}
    weights |= {"prior": np.float32([[0]] * 4 + [[3]] * _CLASSES), "two": np.int64(2)}
    weights |= {"flat": np.int64([1, 4 + _CLASSES, -1]), "parts": np.int64([4, _CLASSES])}
    weights |= {"most": np.int64([20]), "overlap": np.float32([0.45]), "least": np.float32([0.4])}
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 18]> detector (float[1,3,{_SIDE},{_SIDE}] image) '
        "=> (float[1,n,4] kept, float[n] confidences, int64[n,3] picks) "
        f"{{ {' '.join(lines)} {_DECODING} }}"
    )
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    onnx.save(model, path)


BUILDERS = {
    "piper": partial(
        download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ),
    "kokoro": partial(download, _KOKORO, "onnx/model.onnx"),
    "kokoro_int8": partial(download, _KOKORO, "onnx/model_quantized.onnx"),
    "detector": build_detector,
    "silero": copy_silero,
}

if __name__ == "__main__":
    make.main(BUILDERS, __doc__)
