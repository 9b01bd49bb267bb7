"""The tables and the plot of speed.py."""

from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

OURS = "fa4"


class Row(NamedTuple):
    dim: int
    length: int
    causal: bool
    # TFLOP/s, of whatever could run the case.
    speeds: dict[str, float]
    # Device memory that our call takes beyond its results, for each element of Q.
    extra_bytes: float

    @property
    def mask(self) -> str:
        return "causal" if self.causal else "dense"


def _names(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.speeds))


def _peers(rows: list[Row]) -> list[str]:
    return [name for name in _names(rows) if not name.startswith(OURS)]


def format_table(rows: list[Row]) -> str:
    """A peer's cell also has our speed over its own."""
    names, peers = _names(rows), _peers(rows)

    def cell(row: Row, name: str) -> str:
        if name not in row.speeds:
            return ""
        ratio = f" ({row.speeds[OURS] / row.speeds[name]:.2f})" * (name in peers)
        return f"{row.speeds[name]:.0f}{ratio}"

    def mean(name: str) -> str:
        ratios = [row.speeds[OURS] / row.speeds[name] for row in rows if name in row.speeds]
        return f"({geometric_mean(ratios):.3f})" * (name in peers)

    lines = [
        ["dim", "length", "mask", *names],
        *(
            [str(row.dim), str(row.length), row.mask, *(cell(row, x) for x in names)]
            for row in rows
        ),
        ["geometric mean", "", "", *map(mean, names)],
    ]
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    most = max(row.extra_bytes for row in rows)
    note = f"Beyond its results, a call takes at most {most:.1f} bytes for each element of Q."
    return "\n".join([header, "|---" * len(lines[0]) + "|", *body, "", note])


def draw(title: str, suites: dict[str, list[Row]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    every = [row for rows in suites.values() for row in rows]
    names = [OURS, *_peers(every)]
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    ratios = [len(rows) for rows in suites.values()]
    (axes,) = figure.subplots(1, len(suites), sharey=True, width_ratios=ratios, squeeze=False)
    width = 0.8 / len(names)
    for ax, (suite, rows) in zip(axes, suites.items(), strict=True):
        for index, name in enumerate(names):
            places = [place + (index + 0.5) * width - 0.4 for place in range(len(rows))]
            ax.bar(places, [row.speeds.get(name, 0) for row in rows], width, label=name)
        labels = [f"dim {row.dim}\n{row.length // 1024}K\n{row.mask}" for row in rows]
        ax.set_xticks(range(len(rows)), labels, fontsize=8)
        ax.set_title(suite)
    axes[0].set_ylabel("TFLOP/s")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(names)
    )
    figure.suptitle(title)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
