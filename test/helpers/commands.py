"""Calling a command's `main` in this process."""


def caller(capsys, command):
    """A function of the arguments, which gives the exit status, stdout and stderr."""

    def call(*arguments):
        try:
            status = command.main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return call
