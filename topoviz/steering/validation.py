"""Validate the string arguments of steering and judging: methods and responses."""

from collections.abc import Iterable

from topoviz.data.question import describe_value
from topoviz.errors import TopovizError


def to_string_list(values: str | Iterable[str], noun: str) -> list[str]:
    """Return a string as a one-item list, or an iterable's strings in iteration order.

    `noun` names the items in error messages.
    """
    if isinstance(values, str):
        return [str(values)]
    # A DataFrame would iterate over its column names.
    is_flat = isinstance(values, Iterable) and getattr(values, "ndim", 1) == 1
    if not is_flat or isinstance(values, bytes):
        raise TopovizError(
            f"Expected a {noun} string or a one-dimensional iterable of them, "
            f"not {describe_value(values)}."
        )
    items = list(values)
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise TopovizError(
                f"The {noun} at index {index} must be a string, not {describe_value(item)}."
            )
    return [str(item) for item in items]
