"""Architectures of transformers and timm, with random weights and an input for each.

Text models have their usual widths and two layers. Image models are whole, in a small size.
"""

import torch
import transformers

_LAYER_COUNTS = (
    "num_hidden_layers num_layers num_decoder_layers n_layer n_layers encoder_layers decoder_layers"
)
_DECODER = {
    "hidden_size": 768,
    "intermediate_size": 2048,
    "num_attention_heads": 12,
    "vocab_size": 8000,
    "pad_token_id": 0,
}
_GROUPED = _DECODER | {"num_key_value_heads": 4, "head_dim": 64}
_NARROW = {"d_model": 512, "encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048, "vocab_size": 8000}


def _ids(length=128):
    return torch.randint(5, 1000, (1, length))


def _text():
    return {"input_ids": _ids(), "attention_mask": (torch.arange(128) < 120).long()[None]}


def _pair():
    return _text() | {"decoder_input_ids": _ids(32)}


def _image():
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


def _sound():
    return {"input_values": torch.randn(1, 32000)}


def _spectrum():
    return {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": _ids(16)}


TRANSFORMERS = {
    "bert": (_text, {}),
    "roberta": (_text, {}),
    "distilbert": (_text, {}),
    "albert": (_text, {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}),
    "electra": (_text, {}),
    "deberta-v2": (_text, _DECODER | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "mpnet": (_text, {}),
    "modernbert": (_text, {}),
    "fnet": (lambda: {"input_ids": _ids()}, {}),
    "gpt2": (_text, {}),
    "gpt_neox": (_text, _DECODER),
    "opt": (_text, {}),
    "bloom": (_text, {"hidden_size": 768, "n_head": 12, "vocab_size": 8000}),
    "falcon": (_text, {"hidden_size": 768, "num_attention_heads": 12, "vocab_size": 8000}),
    "llama": (_text, _GROUPED),
    "mistral": (_text, _GROUPED | {"sliding_window": 64}),
    "qwen3": (_text, _GROUPED),
    "gemma2": (_text, _GROUPED),
    "phi3": (_text, _DECODER),
    "mixtral": (_text, _GROUPED | {"num_local_experts": 4}),
    "t5": (_pair, {}),
    "bart": (_pair, _NARROW),
    "whisper": (_spectrum, {}),
    "wav2vec2": (_sound, {}),
    "vit": (_image, {}),
    "dinov2": (_image, {"image_size": 224}),
    "beit": (_image, {"use_relative_position_bias": True}),
    "clip_vision_model": (_image, {}),
    "swin": (_image, {"depths": [2, 2, 2, 2]}),
    "segformer": (_image, {}),
}
TIMM = [
    "resnet18",
    "resnext26ts",
    "mobilenetv2_100",
    "mobilenetv3_large_100",
    "efficientnet_b0",
    "regnety_004",
    "densenet121",
    "convnext_atto",
    "ghostnet_100",
    "repvgg_a0",
    "vgg11",
    "mixer_s32_224",
    "poolformer_s12",
    "mobilevit_xxs",
    "levit_128s",
]
NAMES = [*TRANSFORMERS, *TIMM]


def build(name):
    """The model, its positional inputs and its named ones."""
    torch.manual_seed(0)
    model, *inputs = _built(name)
    for weight in (weight for weight in model.parameters() if not weight.any()):
        torch.nn.init.normal_(weight, std=0.02)  # zeros would hide an error before them
    return model, *inputs


def _built(name):
    if name not in TRANSFORMERS:
        import timm

        return timm.create_model(name).eval(), [torch.randn(1, 3, 224, 224)], {}
    inputs, settings = TRANSFORMERS[name]
    usual = transformers.AutoConfig.for_model(name).to_dict()
    layers = {key: 2 for key in _LAYER_COUNTS.split() if key in usual}
    config = transformers.AutoConfig.for_model(name, **layers | settings, use_cache=False)
    return transformers.AutoModel.from_config(config).eval(), [], inputs()
