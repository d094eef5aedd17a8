"""The array type that the packages exchange. A comment beside each use names the axes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
