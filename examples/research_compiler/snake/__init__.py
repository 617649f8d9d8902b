"""A small research compiler on ge-mlir, for networks with the periodic Snake activation."""

from xdsl.universe import Universe


def _dialect():
    import snake.rules  # noqa: F401
    from snake.dialect import SNAKE

    return SNAKE


def _pass(name):
    def load():
        import snake.passes

        _dialect()
        return getattr(snake.passes, name)

    return load


UNIVERSE = Universe(
    all_dialects={"snake": _dialect},
    all_passes={"sink-activations": _pass("SinkActivations"), "lower-snake": _pass("LowerSnake")},
)
"""Once the package is installed, every command finds the dialect and the passes by this."""
