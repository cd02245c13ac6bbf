"""The report's charts, each as the text of an SVG file."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.report.palette import (
    ACCENT_COLOR,
    GRID_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    get_action_color,
)
from insight_toolkit.runs.artifacts import PolicyEntry

MAP_SIZE = 48
MAP_SAMPLE_COUNT = 40
MAX_MAP_POINTS = 900
MAX_TRACE_COUNT = 4
SECONDARY_COLOR = "#e69f00"
_apply_style = matplotlib.rc_context(
    {
        "font.size": 10,
        "text.color": TEXT_COLOR,
        "text.parse_math": False,
        "axes.edgecolor": GRID_COLOR,
        "axes.labelcolor": MUTED_COLOR,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": GRID_COLOR,
        "xtick.color": MUTED_COLOR,
        "ytick.color": MUTED_COLOR,
        "legend.frameon": False,
        "svg.hashsalt": "insight",
    }
)


def _make_axes(x_label: str, y_label: str, height: float = 3.1) -> Axes:
    return Figure(figsize=(5, height), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _render_svg(axes: Axes) -> str:
    figure = axes.figure
    assert isinstance(figure, Figure)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper left", ncols=4, handletextpad=0.4, columnspacing=1.2)
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


@_apply_style
def plot_policy_sizes(entries: Sequence[PolicyEntry], active_entry: PolicyEntry | None) -> str:
    """Plot score against size, with a circle around `active_entry`."""
    axes = _make_axes("terms in the formula", "score")
    terms = [max(entry.terms, 1) for entry in entries]
    axes.plot(terms, [entry.score for entry in entries], "o-", color=ACCENT_COLOR)
    if active_entry:
        point = max(active_entry.terms, 1), active_entry.score
        axes.plot(*point, "o", markersize=13, fillstyle="none", color=TEXT_COLOR, label="in use")
    axes.set_xscale("log")
    axes.set_xticks(terms, map(str, terms))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.margins(0.08, 0.12)
    axes.grid(axis="y")
    return _render_svg(axes)


@_apply_style
def plot_learning_curve(metrics: list[dict], is_actor_symbolic: bool) -> str | None:
    network, formulas = extract_curve(metrics, "train", "score"), extract_curve(metrics, "extract", "score")
    if not network[0] and not formulas[0]:
        return None
    axes = _make_step_axes("score")
    actor = "full formula" if is_actor_symbolic else "neural network"
    axes.plot(*network, color=ACCENT_COLOR, label=f"{actor}, exploring")
    start = max(network[0], default=0)  # Extraction counts its own steps from 0.
    axes.plot(
        np.add(formulas[0], start),
        formulas[1],
        "o",
        markersize=4,
        color=SECONDARY_COLOR,
        label="candidate formulas",
    )
    return _render_svg(axes)


@_apply_style
def plot_search_curve(metrics: list[dict]) -> str | None:
    steps, scores = extract_curve(metrics, "search", "score")
    if not steps:
        return None
    axes = _make_step_axes("score")
    axes.plot(steps, scores, ".", markersize=4, color=ACCENT_COLOR)
    return _render_svg(axes)


@_apply_style
def plot_episode(states: PolicyStates, rewards: np.ndarray) -> str:
    """Plot the most important variables, the actions and the return over the consecutive `states`."""
    policy = states.policy
    series = {name: states.values[name] for name in list(states.reference.importances)[:MAX_TRACE_COUNT]}
    variable_count = len(series)
    series |= (
        dict(list(zip(policy.actions, states.actions.T, strict=True))[:MAX_TRACE_COUNT])
        if policy.bounds
        else {"action": states.actions}
    )
    series["return so far"] = rewards.cumsum()
    figure = Figure(figsize=(5, 0.5 + 0.85 * len(series)), layout="constrained")
    panels = figure.subplots(len(series), sharex=True)
    for index, (axes, (name, values)) in enumerate(zip(panels, series.items(), strict=True)):
        color = (
            ACCENT_COLOR
            if index < variable_count
            else SECONDARY_COLOR
            if index < len(series) - 1
            else MUTED_COLOR
        )
        axes.plot(values, color=color, linewidth=1, drawstyle="steps-post", marker="." * (len(values) < 20))
        axes.set_title(name, loc="left", fontsize=9, pad=2)
        if values is states.actions and len(played := np.unique(values)) <= MAX_TRACE_COUNT:
            axes.set_yticks(played, [policy.actions[action] for action in played])
    axes.set_xlabel("step")
    return _render_svg(axes)


@_apply_style
def plot_detection_error(metrics: list[dict]) -> str | None:
    steps, errors = extract_curve(metrics, "train", "error_px")
    if not steps:
        return None
    axes = _make_step_axes("error of centers (px)")
    axes.plot(steps, errors, color=ACCENT_COLOR, marker="." if len(steps) < 20 else "")
    axes.set_ylim(bottom=0)
    return _render_svg(axes)


def _make_step_axes(y_label: str) -> Axes:
    axes = _make_axes("training steps", y_label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y")
    return axes


def select_map_variables(states: PolicyStates) -> list[str]:
    """Return the two most important variables that are not binary.

    A policy that reads direction records may get fewer: it depends on objects without reading their
    positions, so the map of a variable that it does not read would show no effect where there is one.
    """
    candidates = [*states.importances, *([] if states.record_classes else states.variables)]
    names = [name for name in candidates if not states.variables[name].binary]
    return states.drop_coupled(names)[:2]


def compute_action_map(
    states: PolicyStates, x_name: str, y_name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a grid's x and y values, and the (y, x) majority action when sampled states are moved there.

    For continuous actions it is the mean of the first.
    """
    xs, ys = (_make_grid_axis(states, name) for name in (x_name, y_name))
    visible = states.array[states.get_presence_mask(x_name) & states.get_presence_mask(y_name)]
    samples = np.random.default_rng(0).choice(visible if len(visible) else states.array, MAP_SAMPLE_COUNT)
    grid = dict(zip((x_name, y_name), np.meshgrid(xs, ys), strict=True))
    votes = np.zeros((MAP_SIZE**2, len(states.policy.actions)))
    for sample in samples:
        moved = states.with_states(np.tile(sample, (MAP_SIZE**2, 1)))
        # Offsets come last, because moving the player changes them.
        for name in sorted(grid, key=lambda name: states.variables[name].difference_of is not None):
            moved = moved.with_states(moved.intervene(name, grid[name].ravel()))
        if states.policy.bounds:
            votes += moved.actions / len(samples)
        else:
            votes[np.arange(len(moved)), moved.actions] += 1
    return xs, ys, (votes[:, 0] if states.policy.bounds else votes.argmax(1)).reshape(MAP_SIZE, MAP_SIZE)


def _make_grid_axis(states: PolicyStates, name: str) -> np.ndarray:
    low, high = np.quantile(states.get_observed_values(name), [0.01, 0.99])
    margin = states.compute_std(name) / 4
    return np.linspace(low - margin, high + margin, MAP_SIZE)


@_apply_style
def plot_action_map(states: PolicyStates) -> str | None:
    variables = [states.variables[name] for name in select_map_variables(states)]
    if len(variables) < 2:
        return None
    # As on the screen, a vertical variable runs down the page.
    x, y = variables = sorted(variables, key=lambda variable: variable.axis == "y")
    xs, ys, actions = compute_action_map(states, x.name, y.name)
    x_label, y_label = (f"{item.name} ({item.unit.name})".removesuffix(" ()") for item in variables)
    axes = _make_axes(x_label, y_label, height=4.2)
    colors = [get_action_color(index) for index in range(len(states.policy.actions))]
    extent = (*xs[[0, -1]] * x.unit.factor, *ys[[0, -1]] * y.unit.factor)
    pixels = actions if states.policy.bounds else to_rgba_array(colors, alpha=0.22)[actions]
    image = axes.imshow(
        pixels, "coolwarm", aspect="auto", interpolation="none", origin="lower", extent=extent
    )
    rng = np.random.default_rng(0)
    visible_mask = states.get_presence_mask(x.name) & states.get_presence_mask(y.name)
    rows = rng.permutation(np.flatnonzero(visible_mask))[:MAX_MAP_POINTS]
    # Values from pixels are quantized, so jitter keeps equal ones from hiding each other.
    point_xs, point_ys = (
        states.values[item.name][rows] * item.unit.factor
        + item.unit.resolution * bool(item.sources) * rng.uniform(-0.4, 0.4, len(rows))
        for item in variables
    )
    if states.policy.bounds:
        axes.scatter(point_xs, point_ys, s=4, c=TEXT_COLOR, linewidths=0)
        axes.figure.colorbar(image, label=states.policy.actions[0])
    else:
        axes.scatter(
            point_xs, point_ys, s=7, c=[colors[action] for action in states.actions[rows]], linewidths=0
        )
        for index in np.union1d(actions, states.actions[rows]):
            axes.plot([], [], "o", color=colors[index], label=states.policy.actions[index])
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.yaxis.set_inverted(y.axis == "y")
    return _render_svg(axes)


def extract_curve(metrics: list[dict], stage: str, key: str) -> tuple[list[float], list[float]]:
    """Return the steps and the values of one metric. Where a resumed run repeats a step, the last counts."""
    pairs = ((row.get("step"), row.get(key)) for row in metrics if row.get("stage") == stage)
    points: dict[Any, Any] = {step: value for step, value in pairs if all(map(_is_number, (step, value)))}
    return sorted(points), [points[step] for step in sorted(points)]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e18
