"""`python -m recjax` is the `recjax` command."""

from recjax.cli.main import run

run()
