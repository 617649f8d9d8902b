"""Stream text from a language model, always taking its likeliest token.

The folder is one that Optimum or onnxruntime-genai has written: it holds model.onnx and
tokenizer.json. This example needs `pip install tokenizers`.
"""

import argparse
import json
import sys
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import ge_mlir


def generate(
    session: ge_mlir.Session, prompt: list[int], most: int, ends: Container[int]
) -> Iterator[int]:
    """The session holds the keys and values of earlier tokens, so each call takes only new ones."""
    new, total = prompt, 0
    for _ in range(most):
        total += len(new)
        inputs = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - len(new), total)[None],
            "use_cache_branch": np.array([new is not prompt]),
        }
        logits, *_ = session.run(
            {name: inputs[name] for name, _ in session.inputs if name in inputs}
        )
        if (token := int(logits[0, -1].argmax())) in ends:
            return
        yield token
        new = [token]


def end_tokens(folder: Path) -> set[int]:
    for name in ("generation_config.json", "config.json", "genai_config.json"):
        if (folder / name).exists():
            config = json.loads((folder / name).read_bytes())
            if (ends := config.get("model", config).get("eos_token_id")) is not None:
                return set(np.ravel(ends).tolist())
    return set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--model", type=Path, help="an .onnx or .gem in place of model.onnx")
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    options = parser.parse_args()
    path, words = options.model or options.folder / "model.onnx", options.folder / "tokenizer.json"
    if not words.is_file():
        parser.error(f"expected a tokenizer at '{words}'")
    tokenizer = Tokenizer.from_str(words.read_text("utf-8-sig"))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 needs this, but transformers installs 0.23
        tokenizer = tokenizer.compile()
    if not (prompt := tokenizer.encode(options.prompt).ids):
        parser.error("expected a prompt of at least one token")
    if path.suffix.lower() == ".gem":
        program = ge_mlir.load_program(path)
    else:
        program = ge_mlir.compile(ge_mlir.load(path), state="auto").require_program()
    print(options.prompt, end="", flush=True)
    ids, shown = list(prompt), len(tokenizer.decode(prompt))
    for token in generate(program.session(), prompt, options.tokens, end_tokens(options.folder)):
        # A character may take several tokens, and a token's text may depend on those before it.
        ids.append(token)
        new = tokenizer.decode(ids)[shown:].rstrip("\N{REPLACEMENT CHARACTER}")
        print(new, end="", flush=True)
        shown += len(new)
    print(tokenizer.decode(ids)[shown:])


if __name__ == "__main__":
    try:
        main()
    except ge_mlir.GeError as error:
        sys.exit(str(error))
