"""The C header of a library, and the prefix of its names."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ge_mlir.runtime.executable import Executable, Port

_TAKEN = re.compile(
    r"[0-9_]|$|pthread|posix|clnt|svc|xdr"
    r"|(sem|timer|epoll|memfd|thrd|mtx|cnd|tss|aio|gai|arg[pz]|auth(unix|none|des|des_pk))$"
)
"""Prefixes that make no name of a program's own, such as that of `timer_create`."""

_TEXT = """\
/* The interface of a model that ge-mlir compiled for {target}. */
#ifndef GE_MLIR_{name}_H
#define GE_MLIR_{name}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef GE_MLIR_TYPES
#define GE_MLIR_TYPES
/* The elements are row-major, and have the type of the tensor's port. */
typedef struct {{ void *data; int64_t rank; const int64_t *shape; }} ge_tensor;
/* An input or an output. A size of -1 may differ from call to call. */
typedef struct {{
    const char *name; const char *type; int64_t element_bytes; int64_t rank; const int64_t *shape;
}} ge_port;
/* Why a run has failed. */
enum {{ GE_BAD_INPUT = 1, GE_FAULT = 2, GE_NO_MEMORY = 3 }};
#endif

{ports}
/* A session serves one call at a time. Sessions share the weights, and nothing else. */
typedef struct {name}_session {name}_session;

/* With 0 threads, it takes the usable cores. It gives NULL on failure. */
{name}_session *{name}_create(int threads);
/* It gives 0 on success, and fills in `outputs`, whose memory belongs to the session until
   its next call. An input that has a default may have NULL as its data. A failure leaves the state
   as it was. */
int {name}_run({name}_session *session, const ge_tensor *inputs, ge_tensor *outputs);
/* The message of the session's last failure. For NULL, that of the last failed create. */
const char *{name}_error(const {name}_session *session);
/* Empties the state. */
void {name}_reset({name}_session *session);
/* Fixes the random numbers of the next run. Without it, each run draws new ones. */
void {name}_seed({name}_session *session, uint64_t seed);
void {name}_destroy({name}_session *session);

#ifdef __cplusplus
}}
#endif

#endif
"""


def prefix_of(stem: str) -> str:
    """A file's name as the start of C names. Letters outside ASCII become their codes."""
    prefix = re.sub(r"\W", "_", re.sub(r"[^\0-\x7f]", lambda x: f"u{ord(x[0]):x}", stem))
    return f"model_{prefix}" if _TAKEN.match(prefix) else prefix


def _literal(text: str) -> str:
    plain = frozenset(range(32, 127)) - {*b'"\\?'}  # a question mark may start a trigraph
    content = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in content) + '"'


def _described(name: str, ports: Sequence[Port]) -> str:
    shapes, rows = [], []
    for number, (own, spec) in enumerate(ports):
        sizes = [str(size) if isinstance(size, int) else "-1" for size in spec.shape or ()]
        shape, dtype = f"{name}_shape_{number}" if sizes else "0", spec.dtype.numpy
        shapes += [f"static const int64_t {shape}[] = {{{', '.join(sizes)}}};\n"] * bool(sizes)
        rows.append(
            f'    {{{_literal(own)}, "{dtype.name}", {dtype.itemsize}, {len(sizes)}, {shape}}},\n'
        )
    return (
        f"enum {{ {name}_count = {len(ports)} }};\n{''.join(shapes)}"
        f"static const ge_port {name}s[] = {{\n{''.join(rows)}    {{0, 0, 0, 0, 0}}\n}};\n"
    )


def header_text(executable: Executable, prefix: str) -> str:
    inputs = [executable.inputs[index] for index in executable.given_inputs]
    outputs = [executable.outputs[index] for index in executable.returned_outputs]
    ports = _described(f"{prefix}_input", inputs) + "\n" + _described(f"{prefix}_output", outputs)
    return _TEXT.format(name=prefix, target=executable.target, ports=ports)
