"""Validate numeric arguments, with a one-line error that names the parameter."""

from math import inf, isfinite
from numbers import Integral, Real

from topoviz.data.question import describe_value
from topoviz.errors import TopovizError
from topoviz.llm.prompt import MAX_NEW_TOKENS


def validate_integer(name: str, value: object, minimum: int, maximum: float = inf) -> int:
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        bounds = f"of at least {minimum}" if maximum == inf else f"from {minimum} to {maximum:,}"
        raise TopovizError(f"{name} must be an integer {bounds}, not {describe_value(value)}.")
    return int(value)


def validate_finite(name: str, value: object) -> float:
    if not isinstance(value, Real) or not isfinite(value):
        raise TopovizError(f"{name} must be a finite number, not {describe_value(value)}.")
    return float(value)


def validate_token_limits(max_new_tokens: int, min_new_tokens: int) -> None:
    validate_integer("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    validate_integer("min_new_tokens", min_new_tokens, 0, max_new_tokens)
