"""The entry point. It imports the library only once the flags are known to be right."""

import gc
import os
import sys
import warnings

from recjax import __version__
from recjax.cli import options
from recjax.errors import RecjaxError


def main(arguments: list[str]) -> int:
    """Runs one command and returns its exit status."""
    if not arguments or arguments[0] == "help" or {"-h", "--help"} & set(arguments):
        print(options.usage(next((a for a in arguments if a in options.COMMANDS), None)))
        return 0
    if arguments == ["--version"]:
        print(f"recjax {__version__}")
        return 0
    try:
        flags = options.parse(arguments[0], arguments[1:])
        from recjax.cli import commands, output
        from recjax.compilation import cache_programs

        with warnings.catch_warnings():
            cache_programs()
            warnings.showwarning = lambda message, *_, **__: output.tell(f"warning: {message}")
            getattr(commands, arguments[0])(flags)
    except RecjaxError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def run() -> None:
    # The libraries' modules are no garbage, and searching them for some takes half a second.
    gc.set_threshold(200_000)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python flushes again at exit, so give it a sink.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    gc.freeze()
    sys.exit(status)
