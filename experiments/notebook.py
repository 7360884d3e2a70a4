"""Running a launcher from a notebook."""

import subprocess
import sys
import tempfile
from pathlib import Path

from IPython.display import Image, Markdown, display

import recjax as rj


def run(name: str, *flags: str) -> None:
    """Runs `experiments.<name>` into `results/`, and shows its tables and plots."""
    folder = Path("results", name + "-quick" * ("--quick" in flags)).resolve()
    command = [sys.executable, "-m", f"experiments.{name}", *flags, f"--out={folder}"]
    root, last = Path(__file__).parents[1], ""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as tables:
        with subprocess.Popen(
            command, stdout=tables, stderr=subprocess.PIPE, cwd=root, text=True
        ) as job:
            for last in job.stderr or ():
                print(last, end="")
        if job.returncode and "--help" not in flags:
            raise rj.RecjaxError(f"The launcher {name} failed: {last}")
        tables.seek(0)
        display(Markdown(tables.read()))
    for plot in sorted(folder.glob("*.png")):
        display(Image(filename=str(plot)))
