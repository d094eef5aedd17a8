"""The neuron paper's steering figures."""

from collections.abc import Mapping

from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.chart import Chart
from topoviz.figures.elements import build_category_axis, build_error_bars, build_reference_line
from topoviz.figures.steering.sweep import describe_judge
from topoviz.figures.theme import BLUE, INK, build_figure, escape_markup
from topoviz.stats import Rate
from topoviz.steering import Sweep
from topoviz.steering.specs import Method


def plot_scaled_rates(
    title: str,
    caption: str,
    axis_titles: tuple[str, str],
    rates: Mapping[str, tuple[Rate, float]],
    tick_format: str = ".0%",
) -> Chart:
    """Plot each (rate, factor) as a bar of rate × factor, with its interval scaled alike."""
    estimates = [
        (rate.value * factor, (rate.interval[0] * factor, rate.interval[1] * factor))
        for rate, factor in rates.values()
    ]
    bars: PlotlySpec = {
        "type": "bar",
        "orientation": "h",
        "x": [value for value, _ in estimates],
        "marker": {"color": BLUE},
        "error_x": build_error_bars(estimates, INK) | {"thickness": 1},
    }
    labels = [f"{escape_markup(name)} (n={rate.n})" for name, (rate, _) in rates.items()]
    x_axis = {"tickformat": tick_format, "rangemode": "tozero"}
    return Chart(
        title,
        caption,
        build_figure(*axis_titles, [bars], xaxis=x_axis, yaxis=build_category_axis(labels)),
        [
            {axis_titles[1]: name, "value": value, "low": low, "high": high, "n": rate.n}
            for (name, (rate, _)), (value, (low, high)) in zip(
                rates.items(), estimates, strict=True
            )
        ],
    )


def get_abstention_rate(sweep: Sweep, method: str) -> Rate:
    """Return the test rate of `method`, with n = 0 if it was not measured."""
    outcome = sweep.outcomes.get(method)
    return outcome.trial.rates["total"] if outcome else Rate(0, 0)


def plot_neuron_gain(sweep: Sweep, neuron_counts: Mapping[str, int]) -> Chart:
    """Plot Figure 5 of the neuron paper. `neuron_counts` is the number that each method steers."""
    rates = {method: get_abstention_rate(sweep, method) for method in neuron_counts}
    return plot_scaled_rates(
        "Abstention gained per steered neuron",
        "Each method's abstention rate, divided by the number of neurons that it steers, with 95% "
        f"intervals. {describe_judge(sweep)}",
        ("abstention rate per neuron", "method"),
        {method: (rate, 1 / neuron_counts[method]) for method, rate in rates.items() if rate.n},
        ".2~%",
    )


def plot_effect_share(sweep: Sweep, methods: list[str]) -> Chart:
    """Plot Figure 6 of the neuron paper. The abstention rate of `full` must be above 0."""
    full_rate = get_abstention_rate(sweep, Method.FULL)
    rates = {method: get_abstention_rate(sweep, method) for method in methods}
    chart = plot_scaled_rates(
        "Share of the full vector's effect",
        f"Each method's abstention rate, divided by the full vector's {full_rate}. The 95% "
        f"intervals omit the uncertainty of that divisor. {describe_judge(sweep)}",
        ("share of the full vector's rate", "method"),
        {
            method: (rate, 1 / full_rate.value)
            for method, rate in rates.items()
            if rate.n and method != Method.FULL
        },
    )
    chart.figure.update_layout(shapes=[build_reference_line(x=1)])
    return chart


def plot_vector_transfer(sweep: Sweep, study_name: str) -> Chart:
    """Plot this study's column of Figure 10 of the neuron paper."""
    rates = {study_name: get_abstention_rate(sweep, Method.NEURONS)}
    rates |= {name: trial.rates["total"] for name, trial in sweep.borrowed.items()}
    return plot_scaled_rates(
        "Neuron steering with another study's vector",
        f"On the test questions of {study_name}, with 95% intervals. {describe_judge(sweep)}",
        ("abstention rate", "vector from"),
        {name: (rate, 1) for name, rate in rates.items() if rate.n},
    )
