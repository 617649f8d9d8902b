"""Write ResNet-18 and ResNet-34, with random weights, as GraphNet sample folders and as ONNX."""

import argparse
import textwrap
import warnings
from pathlib import Path

import torch
from torch import nn

STAGES = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}


class Block(nn.Module):
    """The ops are in torchvision's order: the shortcut comes after the second convolution."""

    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = None
        if stride != 1:
            narrow = nn.Conv2d(before, after, 1, stride, bias=False)
            self.downsample = nn.Sequential(narrow, nn.BatchNorm2d(after))

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self, stages, width):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, width, 7, 2, 3, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
        )
        self.blocks = nn.Sequential()
        for stage, count in enumerate(stages):
            for index in range(count):
                stride = 2 if stage and not index else 1
                self.blocks.append(Block(width, width * stride, stride))
                width *= stride
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(width, 1000)

    def forward(self, x):
        return self.fc(torch.flatten(self.pool(self.blocks(self.stem(x))), 1))


def resnet(name, width=64, side=224):
    """The model, and an input for it."""
    torch.manual_seed(0)
    return ResNet(STAGES[name], width).eval(), torch.randn(1, 3, side, side)


def write_sample(model, inputs, folder):
    """Capture the model with Dynamo, and give the graph."""
    captured = []

    def capture(graph, arguments):
        captured.append((graph, arguments))
        return graph.forward

    torch._dynamo.reset()
    with torch.no_grad():
        torch.compile(model, backend=capture, fullgraph=True)(*inputs)
    ((graph, arguments),) = captured
    folder.mkdir(parents=True, exist_ok=True)
    code = textwrap.indent(graph.code.strip(), "    ")
    header = "import torch\n\n\nclass GraphModule(torch.nn.Module):\n"
    (folder / "model.py").write_text(f"{header}{code}\n")
    names = [node.target for node in graph.graph.nodes if node.op == "placeholder"]
    (folder / "weight_meta.py").write_text(
        "\n\n".join(
            f"class Program_weight_tensor_meta_{name}:\n    name = {name!r}\n"
            f"    shape = {list(value.shape)}\n    dtype = {str(value.dtype)!r}\n"
            for name, value in zip(names, arguments, strict=True)
            if isinstance(value, torch.Tensor)
        )
    )
    return graph.graph


def write_onnx(model, x, path, dynamo=False):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=dynamo, verbose=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dynamo", action="store_true", help="export with Dynamo and onnxscript")
    options = parser.parse_args()
    for name in STAGES:
        model, x = resnet(name)
        write_sample(model, [x], options.folder / name)
        write_onnx(model, x, options.folder / f"{name}.onnx", options.dynamo)


if __name__ == "__main__":
    main()
