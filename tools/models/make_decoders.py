"""Make SmolLM2-135M in the forms in which language models are published.

Needs what `make.py` needs. The fused forms are written by onnxruntime-genai's model builder, which
can be installed with --no-deps. The tokenizer is saved too, for examples/generate.py.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tools.models import make

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def downloaded():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def export_with_cache(path):
    """As torch exports it, with the keys and values of each layer as an input and an output."""
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            load = transformers.AutoModelForCausalLM.from_pretrained
            self.model = load(downloaded(), dtype=torch.float32)

        def forward(self, input_ids, attention_mask, position_ids, past):
            cache = transformers.DynamicCache(config=self.model.config)
            for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(*pair, layer)
            result = self.model(input_ids, attention_mask, position_ids, cache, use_cache=True)
            return result.logits, *(x for each in cache.layers for x in (each.keys, each.values))

    config = (step := Step().eval()).model.config
    names = [f"{n}.{kind}" for n in range(config.num_hidden_layers) for kind in ("key", "value")]
    past = [torch.zeros(2, config.num_key_value_heads, 4, config.head_dim) for _ in names]
    positions, tokens = torch.arange(4, 7).repeat(2, 1), {0: "batch", 1: "sequence"}
    program = torch.onnx.export(
        step,
        (positions + 1000, torch.ones(2, 7, dtype=torch.int64), positions, past),
        input_names=[
            *("input_ids", "attention_mask", "position_ids"),
            *(f"past_key_values.{name}" for name in names),
        ],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=(
            tokens,
            {0: "batch", 1: "total"},
            tokens,
            [{0: "batch", 2: "past"}] * len(names),
        ),
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    make.save_exported(program, path)
    for name in ("tokenizer.json", "generation_config.json"):
        shutil.copyfile(downloaded() / name, path.with_name(name))


def quantize_in_blocks(bits, path):
    import onnx
    import onnx_ir
    import onnxscript.optimizer
    from onnxruntime.quantization import matmul_nbits_quantizer as quantizers

    # The quantiser takes only initializers, so even the largest Transpose must be folded.
    limits = dict.fromkeys(("input_size_limit", "output_size_limit"), 1 << 30)
    model = onnx_ir.from_proto(onnx.load(path.parents[1] / "smollm2.onnx"))
    onnxscript.optimizer.optimize_ir(
        model, **limits, should_fold=lambda node: node.op_type == "Transpose" or None
    )
    proto = onnx_ir.to_proto(model)
    proto.graph.ClearField("value_info")
    options = {"block_size": 32, "is_symmetric": True, "accuracy_level": 4, "bits": bits}
    config = quantizers.DefaultWeightOnlyQuantConfig(**options)
    quantizer = quantizers.MatMulNBitsQuantizer(proto, bits=bits, algo_config=config)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path), use_external_data_format=True)


def build_fused(precision, path):
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        command += ["-i", downloaded(), "-o", folder, "-c", Path(folder, "cache"), "-p", precision]
        command += ["--extra_options", f"filename={path.name}", "hf_token=false"]
        subprocess.run(command, check=True, capture_output=True)
        for file in Path(folder).glob(f"{path.name}*"):
            file.replace(path.with_name(file.name))


BUILDERS = {
    "smollm2": export_with_cache,
    "smollm2_q8": partial(quantize_in_blocks, 8),
    "smollm2_q4": partial(quantize_in_blocks, 4),
    "smollm2_fused": partial(build_fused, "fp32"),
    "smollm2_fused_q4": partial(build_fused, "int4"),
}

if __name__ == "__main__":
    make.main(BUILDERS, __doc__)
