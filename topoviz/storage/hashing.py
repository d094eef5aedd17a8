"""Content hashes for cache keys and stored fingerprints."""

from hashlib import sha256

import numpy as np


def compute_digest(*parts: object) -> str:
    """Hash arrays by their bytes and other values by `repr`, to 20 hexadecimal digits.

    Studies store these digests, so the output must not change. Pass an enum's `value`.
    """
    state = sha256()
    for part in parts:
        state.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return state.hexdigest()[:20]
