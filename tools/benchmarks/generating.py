"""A decoder in ge-mlir and in onnxruntime, as a function from all the tokens so far to logits.

Each imports only its own runtime, so that a process of its own shows its memory.
"""

import os
from pathlib import Path

import numpy as np


class Runner:
    def __init__(self, names, threads):
        self.names, self.threads, self.seen = names, threads, 0

    def reset(self):
        self.seen = 0

    def feed(self, ids):
        """The inputs for those of the tokens that are new."""
        first, self.seen = self.seen, ids.shape[1]
        inputs = {
            "input_ids": np.ascontiguousarray(ids[:, first:]),
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(first, self.seen)[None],
        }
        return {name: array for name, array in inputs.items() if name in self.names}


class Ours(Runner):
    def __init__(self, path, threads, *_):
        import ge_mlir

        self.session = ge_mlir.load_program(path).session()
        super().__init__([port.name for port in self.session.inputs], threads)

    def reset(self):
        super().reset()
        self.session.reset()

    def __call__(self, ids):
        return self.session.run(self.feed(ids), self.threads)[0]


class Peer(Runner):
    def __init__(self, path, threads, total, width):
        """`width` is that of a head, which some files leave open."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self.session = onnxruntime.InferenceSession(str(path), options)
        self.width = width
        self.value_of = onnxruntime.OrtValue.ortvalue_from_numpy
        super().__init__([port.name for port in self.session.get_inputs()], threads)
        self.pasts = [port for port in self.session.get_inputs() if "past" in port.name]
        self.outputs = [port.name for port in self.session.get_outputs()]
        self.room = total * (b"GroupQueryAttention" in Path(path).read_bytes())
        self.reset()

    def reset(self):
        super().reset()
        self.binding, self.buffers = self.session.io_binding(), []
        self.binding.bind_output("logits")
        for port, present in zip(self.pasts, self.session.get_outputs()[1:], strict=True):
            width = port.shape[3] if isinstance(port.shape[3], int) else self.width
            self.buffers.append(np.zeros((1, port.shape[1], self.room, width), np.float32))
            self.binding.bind_ortvalue_input(port.name, value := self.value_of(self.buffers[-1]))
            if self.room:
                self.binding.bind_ortvalue_output(present.name, value)

    def __call__(self, ids):
        for name, array in self.feed(ids).items():
            self.binding.bind_cpu_input(name, array)
        for name in self.outputs[:1] if self.room else self.outputs:
            self.binding.bind_output(name)
        self.session.run_with_iobinding(self.binding)
        logits, *presents = self.binding.get_outputs()
        for port, present in zip(self.pasts, () if self.room else presents, strict=False):
            self.binding.bind_ortvalue_input(port.name, present)
        return logits.numpy()
