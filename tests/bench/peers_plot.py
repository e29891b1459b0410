"""The headline timings of peers.py as a plot."""

from matplotlib import rc_context
from matplotlib.figure import Figure

OURS = {"lasear": "lasear", "sequential": "lasear, sequential + stop rule\n(a different network)"}


def plot(timings, title, path):
    panels = {"back to back": title, "paced at 2 Hz": f"{title}, paced"}
    names = [row["pipeline"] for row in timings if row["of"] == panels["paced at 2 Hz"]]
    with rc_context({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "lasear"}):
        figure = Figure(figsize=(8, 2.6), layout="constrained")
        for axes, (pace, of) in zip(
            figure.subplots(1, 2, sharey=True), panels.items(), strict=True
        ):
            push_us = {row["pipeline"]: row["push_us"] for row in timings if row["of"] == of}
            bars = axes.barh(
                [OURS.get(name, name) for name in names],
                [push_us[name] for name in names],
                color=["#1f4e79" if name in OURS else "#a9b4bf" for name in names],
            )
            axes.bar_label(bars, fmt="%.0f", padding=3)
            axes.margins(x=0.12)
            axes.set(title=f"{title}, {pace}", xlabel="µs from frame to answer (simulated frames)")
            axes.spines[["top", "right"]].set_visible(False)
        axes.invert_yaxis()
        figure.savefig(path, metadata={"Date": None, "Creator": None})
