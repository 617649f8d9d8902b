"""Make the ONNX benchmark models: make_models.py OUT_DIR [NAME ...]

Deterministic for fixed package versions and upstream weights; a model whose
NAME.onnx exists is skipped. Each model is built in a temporary folder and moved
into place, the .onnx file last, so an interrupted run leaves no half model.

Needs onnx and numpy; huggingface_hub for minilm; torch, transformers and
onnxscript for the exports. Exports are raw (optimize=False), with their weights
in NAME.onnx.data.
"""

import argparse
import functools
import os
import shutil
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

SEQUENCE_LENGTH = 128
# name: (Hugging Face repository, transformers class, output field)
TORCH_MODELS = {
    "resnet50": ("microsoft/resnet-50", "AutoModelForImageClassification", "logits"),
    "bert": ("google-bert/bert-base-uncased", "AutoModel", "last_hidden_state"),
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM", "logits"),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification", "logits"),
}
LIGHT_MODELS = (
    "densenet121",
    "inception_v1",
    "inception_v2",
    "squeezenet",
    "shufflenet",
    "resnet50",
    "vgg19",
)
LIGHT_DIR = Path(onnx.__file__).parent / "backend/test/data/light"


def load_torch(name, batch=1):
    """Return (module with positional inputs and one output, {input name: example})."""
    import torch
    import transformers

    repo, class_name, field = TORCH_MODELS[name]
    model = getattr(transformers, class_name).from_pretrained(repo, dtype=torch.float32)
    extra = {"use_cache": False} if name == "distilgpt2" else {}
    generator = torch.Generator().manual_seed(0)
    if name in ("resnet50", "vit"):
        inputs = {"pixel_values": torch.randn(batch, 3, 224, 224, generator=generator)}
    else:
        ids = torch.randint(1000, 20000, (batch, SEQUENCE_LENGTH), generator=generator)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    class ImageModel(torch.nn.Module):
        def forward(self, pixel_values):
            return getattr(self.model(pixel_values=pixel_values), field)

    class TextModel(torch.nn.Module):
        def forward(self, input_ids, attention_mask):
            result = self.model(input_ids=input_ids, attention_mask=attention_mask, **extra)
            return getattr(result, field)

    wrapper = ImageModel() if "pixel_values" in inputs else TextModel()
    wrapper.model = model
    return wrapper.eval(), inputs


def export_dynamo(name, path, dynamic=False):
    import torch

    # torch.export specialises a dimension of size 1, so trace a dynamic batch at 2.
    module, inputs = load_torch(name, batch=2 if dynamic else 1)
    axes = {2: "height", 3: "width"} if "pixel_values" in inputs else {1: "sequence"}
    shapes = {key: {0: "batch", **axes} for key in inputs} if dynamic else None
    program = torch.onnx.export(
        module,
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=["output"],
        dynamo=True,
        optimize=False,
        dynamic_shapes=shapes,
        verbose=False,
    )
    save_exported(program, path)


def save_exported(program, path):
    # Stack traces hold the install path, which would make the file machine-dependent.
    for node in program.model.graph.all_nodes():
        node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)
    program.save(path, external_data=True)


def export_legacy(name, path):
    import torch

    module, inputs = load_torch(name)
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamo=False,
        opset_version=17,
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path.name}.data")


def download_minilm(path, file="model.onnx"):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), path)


def copy_light(name, path):
    shutil.copyfile(LIGHT_DIR / f"light_{name}.onnx", path)


def random_weight(rng, name, shape, consumers):
    """Draw a weight scaled for its use, so that activations stay near unit size."""
    node, slot = consumers[name]
    while node.op_type in ("Reshape", "Unsqueeze") and slot == 0:
        node, slot = consumers[node.output[0]]
    role = (node.op_type, slot)
    if role == ("Conv", 1):  # He scaling; no Relu follows these models' depthwise Convs
        gain = 1 if shape[1] == 1 else 2
        return rng.standard_normal(shape, np.float32) * np.sqrt(gain / np.prod(shape[1:]))
    if role == ("Gemm", 1):  # transB=1 in all these models: the last axis is the fan-in
        return rng.standard_normal(shape, np.float32) * np.sqrt(1 / shape[-1])
    if role == ("BatchNormalization", 1) and consumers[node.output[0]][0].op_type == "Sum":
        return rng.uniform(0.2, 0.5, shape)  # or residual sums grow without bound
    if role in (("BatchNormalization", 1), ("BatchNormalization", 4)) or node.op_type == "Mul":
        return rng.uniform(0.8, 1.2, shape)
    return rng.normal(0, 0.05, shape)


def randomise_light(name, path):
    """Copy a light model with every float weight replaced by a seeded initializer."""
    model = onnx.load(LIGHT_DIR / f"light_{name}.onnx")
    graph = model.graph
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    old = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    consumers = {key: (node, slot) for node in nodes for slot, key in enumerate(node.input)}
    shapes = {key: value.shape for key, value in old.items() if value.dtype == np.float32}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shapes[node.output[0]] = tuple(old[node.input[0]].tolist())
    initializers = [
        numpy_helper.from_array(
            random_weight(rng, key, shapes[key], consumers).astype(np.float32)
            if key in shapes
            else old[key],
            key,
        )
        for key in consumers
        if key in shapes or key in old
    ]
    inputs = [value for value in graph.input if value.name not in old]
    result = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, graph.name, inputs, graph.output, initializers),
        opset_imports=model.opset_import,
        ir_version=4,  # the first in which initializers need not be graph inputs
    )
    onnx.save(result, path, save_as_external_data=True, location=f"{path.name}.data")


BUILDERS = {
    **{name: functools.partial(export_dynamo, name) for name in TORCH_MODELS},
    "bert_dynamic": functools.partial(export_dynamo, "bert", dynamic=True),
    "resnet50_dynamic": functools.partial(export_dynamo, "resnet50", dynamic=True),
    "bert_legacy": functools.partial(export_legacy, "bert"),
    "minilm": download_minilm,
    **{f"light_{name}": functools.partial(copy_light, name) for name in LIGHT_MODELS},
    **{f"rand_{name}": functools.partial(randomise_light, name) for name in LIGHT_MODELS},
}


def main(builders=BUILDERS, description=__doc__):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(builders)}")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in builders]:
        parser.error(f"unknown model: {', '.join(unknown)}")
    args.out_dir.mkdir(parents=True, exist_ok=True)
    for name in args.names or builders:
        target = args.out_dir / f"{name}.onnx"
        if target.exists():
            print(f"{name}: exists", flush=True)
            continue
        start = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=args.out_dir) as folder:
            builders[name](Path(folder) / target.name)
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == target.name):
                file.replace(args.out_dir / file.name)
        print(f"{name}: made in {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
