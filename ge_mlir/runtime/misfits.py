"""What a run says when its sizes fail a plan's requirement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ge_mlir.runtime.executable import Definition, Executable, Requirement
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import NamedSizes
from ge_mlir.tensors.symbolic import value_at, variable_name, variables_in

OVERFLOW = "expected sizes that fit in 64 bits, found larger ones"
_MOST_NAMED_AXES = 4


class AssumptionError(GeError):
    """The graph may be valid for these sizes, but this program's code is not."""


def describe(
    executable: Executable, requirement: Requirement, values: Mapping[str, int] | None = None
) -> tuple[str, str]:
    """What a message says before the sizes that were found, and after them."""
    left, relation, right, _, needed_by = requirement
    origins = "".join(f"; {text}" for text in _origins(executable, requirement, values))
    return f"{needed_by} expected {left} to {relation} {right}".lstrip(), origins


def misfit(executable: Executable, requirement: Requirement, values: Mapping[str, int]) -> GeError:
    sides = (x for x in (requirement.left, requirement.right) if not isinstance(x, int))
    found = " and ".join(str(value_at(x, values)) for x in sides) or "otherwise"
    expected, origins = describe(executable, requirement, values)
    kind = AssumptionError if requirement.is_assumed else GeError
    return kind(f"{expected}, found {found}{origins}")


def unequal_sizes(executable: Executable, inputs: Sequence[Array]) -> GeError:
    """The error for checked inputs that the code does not take. They are as kernels see them."""
    sizes = NamedSizes()
    for index, ((name, spec), x) in enumerate(zip(executable.inputs, inputs, strict=True)):
        sizes.check(
            name,
            spec,
            np.moveaxis(x, 0, executable.leading_axes.get(index, 0)).shape if x.ndim else (),
        )
    if sizes.clashes:
        return AssumptionError(sizes.clashes[0])
    return GeError("expected inputs of the program's own shapes, found others")


def _origins(
    executable: Executable, requirement: Requirement, values: Mapping[str, int] | None
) -> list[str]:
    """Where each variable of the requirement comes from, as far back as the inputs."""
    formulas = {
        statement.name: statement.value
        for step in executable.steps or ()
        for statement in step.plan
        if isinstance(statement, Definition)
    }
    axes: dict[str | None, list[str]] = {}
    for index, port in enumerate(executable.inputs):
        for axis, name in enumerate(map(variable_name, executable.model_shape(index))):
            axes.setdefault(name, []).append(f"axis {axis} of the input '{port.name}'")
    names = list(dict.fromkeys(variables_in(requirement.left, requirement.right)))
    texts = []
    for name in names:  # it grows on the way
        if name in formulas:
            names += [
                new for new in dict.fromkeys(variables_in(formulas[name])) if new not in names
            ]
        else:
            origin = " and ".join(axes.get(name, ["computed from the data"])[:_MOST_NAMED_AXES])
            texts.append(f"{name}{f' = {values[name]}' if values else ''} is {origin}")
    return texts
