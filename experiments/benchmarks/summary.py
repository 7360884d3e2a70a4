"""From measured runs to the tables and the plot."""

from typing import Any

import matplotlib.figure
import pandas as pd

WARM, RANDOM = "recjax BPR", "recjax BPR, random start"
PLAIN = {"recjax uniform SGD": 8, "recjax uniform SGD, single triples": 1}
"""The throughput runs, and in how many triples each of their positives takes part."""
_GOALS = (
    (WARM, "Cornac BPR", "1/3"),
    (WARM, "LightFM WARP", "1/3"),
    (RANDOM, "Cornac BPR", "1/2"),
)


def curves(runs: list[dict[str, Any]]) -> pd.DataFrame:
    """The medians over repeats, for each system and number of epochs."""
    frame = pd.DataFrame(runs)
    return frame.groupby(["system", "epochs"], sort=False).median(numeric_only=True).sort_index()


def summary(runs: list[dict[str, Any]], num_likes: int) -> str:
    """Markdown: each system's final result, then our time to reach each peer's, then speeds."""
    table = curves(runs)
    final = table.reset_index().groupby("system").tail(1).set_index("system")
    lines = ["| System | Epochs | NDCG | Seconds |", "|---|---|---|---|"]
    rows = [(f"{WARM}, its start alone", 0, table.loc[WARM, 0])]
    rows += [(name, row["epochs"], row) for name, row in final.iterrows() if name not in PLAIN]
    lines += [f"| {n} | {e:.0f} | {row['ndcg']:.4f} | {row['seconds']:.2f} |" for n, e, row in rows]

    lines += ["", "| Ours | Reaches | Epochs | Seconds | Share of its time | Target |"]
    lines += ["|---|---|---|---|---|---|"]
    for ours, peer, target in _GOALS:
        if ours in final.index and peer in final.index:
            # A start that is already good enough does not count: training has to have passed it.
            curve = table.loc[ours]
            bar = max(final.at[peer, "ndcg"], curve["ndcg"].get(0, 0))
            reached = curve[(curve.index > 0) & (curve["ndcg"] >= bar)]
            cells = "never | - | -"
            if len(reached):
                seconds = reached["seconds"].iloc[0]
                share = seconds / final.at[peer, "seconds"]
                cells = f"{reached.index[0]} | {seconds:.2f} | {share:.2f}"
            lines.append(f"| {ours} | {peer} | {cells} | at most {target} |")

    lines += ["", "| Millions a second | Positives | Triples |", "|---|---|---|"]
    for name, row in final.iterrows():
        if name == "Cornac BPR" or name in PLAIN:
            epoch = row["epoch_seconds"] if name in PLAIN else row["seconds"] / row["epochs"]
            rate = num_likes / epoch / 1e6
            lines.append(f"| {name} | {rate:.1f} | {rate * PLAIN.get(name, 1):.1f} |")

    serving = final.filter(regex="^(recommend|evaluate)").dropna(how="all") * 1000
    lines += [
        "",
        f"| Milliseconds | {' | '.join(serving)} |",
        "|---" * (serving.shape[1] + 1) + "|",
    ]
    for name, row in serving.iterrows():
        cells = " | ".join("-" if pd.isna(value) else f"{value:.2f}" for value in row)
        lines.append(f"| {name} | {cells} |")
    return "\n".join(lines) + "\n"


def plot(results: dict[str, dict[str, Any]]) -> matplotlib.figure.Figure:
    """Quality against seconds, a panel for each data set. Each point is a whole fit."""
    figure = matplotlib.figure.Figure((5.5 * len(results), 4.2), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (name, result) in zip(panels, results.items(), strict=True):
        for system, curve in curves(result["runs"]).groupby("system"):
            if system not in PLAIN:
                style = "o-" if system.startswith("recjax") else "s--"
                panel.plot(curve["seconds"], curve["ndcg"], style, label=system, markersize=4)
        panel.set(xscale="log", xlabel="seconds to fit, compilation included")
        panel.set_title(name, parse_math=False)
        panel.set_ylabel(f"NDCG@{result['k']}")
        panel.grid(alpha=0.3)
    panels[0].legend(fontsize=8)
    return figure
