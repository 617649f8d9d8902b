"""Export further networks, with seeded random weights, for tools/benchmarks/runtime.py.

They check that schedules carry over to shapes that the main benchmark lacks.
"""

import argparse
from pathlib import Path

import torch
import transformers as t

WHISPER_TINY = {
    "d_model": 384,
    "encoder_layers": 4,
    "encoder_attention_heads": 6,
    "encoder_ffn_dim": 1536,
}
LLAMA = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
IMAGE = (1, 3, 224, 224)

# name: (a function that makes the network, the shape of its input)
NETWORKS = {
    "mobilenet_v2": (lambda: t.MobileNetV2Model(t.MobileNetV2Config(initializer_range=0.2)), IMAGE),
    "convnext_tiny": (lambda: t.ConvNextModel(t.ConvNextConfig()), IMAGE),
    "regnet": (
        lambda: t.RegNetModel(
            t.RegNetConfig(hidden_sizes=[48, 104, 208, 440], depths=[1, 3, 6, 6], groups_width=8)
        ),
        IMAGE,
    ),
    "dinov2_small": (
        lambda: t.Dinov2Model(t.Dinov2Config(hidden_size=384, num_attention_heads=6)),
        IMAGE,
    ),
    "whisper_encoder": (
        lambda: t.WhisperModel(t.WhisperConfig(**WHISPER_TINY)).encoder,
        (1, 80, 3000),
    ),
    "wav2vec2": (lambda: t.Wav2Vec2Model(t.Wav2Vec2Config(num_hidden_layers=4)), (1, 32000)),
    "llama": (
        lambda: t.LlamaModel(t.LlamaConfig(num_hidden_layers=8, use_cache=False, **LLAMA)),
        (1, 100),
    ),
}


class LastHiddenState(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        return self.network(x).last_hidden_state


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        torch.manual_seed(0)
        make, shape = NETWORKS[name]
        network = LastHiddenState(make()).eval()
        is_text = network.network.main_input_name == "input_ids"
        example = torch.randint(1000, shape) if is_text else torch.randn(shape)
        input_name = "input_ids" if is_text else "x"
        program = torch.onnx.export(
            network, (example,), input_names=[input_name], optimize=False, verbose=False
        )
        program.save(options.folder / f"{name}.onnx", external_data=True)
        print(name, flush=True)


if __name__ == "__main__":
    main()
