"""The examples of the README, the manual and the notebooks run as they are written."""

import json
import re
from pathlib import Path

import pytest

import recjax as rj
from experiments import notebook
from recjax.cli.main import main

ROOT = Path(__file__).parents[2]
FEWER_ROWS = {
    "accm": ["--variants=ACCM,CF only", "--sweep=0.3"],
    "cdn": ["--variants=Two-tower,CDN", "--sweep=2"],
    "pnfrec": ["--variants=PNFRec,SASRec_p,SASRec_c", "--sweep=1"],
    "hybrid": ["--variants=Popular,without aversion", "--cold=Popular"],
}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    names = {"user": "userId", "item": "movieId", "time": "timestamp"}
    for part, file in zip(shop, ("ratings.csv", "later.csv"), strict=True):
        part.to_pandas().rename(columns=names).to_csv(file, index=False)
    shop[0].item_features.rename_axis("movieId").to_csv("movies.csv")
    shop[0].user_features.rename_axis("userId").to_csv("users.csv")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, request):
    models = dict(rj.models.MODELS)
    request.addfinalizer(lambda: rj.models.MODELS.clear() or rj.models.MODELS.update(models))
    text, names = page.read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for line in re.findall(r"^recjax (\w+ --.*)$", text, re.MULTILINE):
        assert main(line.split()) == 0
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("colabs/*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path, monkeypatch):
    """A paper's notebook is its launcher's `--quick` run."""
    monkeypatch.setenv("MPLBACKEND", "Agg")
    shown, names = [], {}
    monkeypatch.setattr(notebook, "display", shown.append)
    run, fewer = notebook.run, FEWER_ROWS.get(path.stem, [])
    monkeypatch.setattr(notebook, "run", lambda *arguments: run(*arguments, *fewer))
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(line for line in cell["source"] if line[0] not in "%!"), names)
    if "notebook" in names:
        tables, *plots = (output.data for output in shown)
        assert "| --- |" in tables and plots and all(plot[1:4] == b"PNG" for plot in plots)
    else:
        assert (
            rj.evaluate(
                names.get("model") or rj.fit(names["configs"]["own"], names["train"]), names["test"]
            )["hr@10"]
            > 0.1
        )
