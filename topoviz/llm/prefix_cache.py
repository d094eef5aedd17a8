"""An LRU cache of prefixes, bounded by their total size."""

from collections import OrderedDict

from topoviz.llm.devices import get_free_bytes
from topoviz.llm.kv_cache import Prefix

MAX_CACHE_BYTES = 4 * 10**9
MEMORY_FRACTION = 0.25  # of the memory that would be free without this cache
MAX_PREFIX_COUNT = 1024  # a lookup that misses scans every entry


class PrefixCache:
    def __init__(self, device: str) -> None:
        self.device = device
        self._prefixes: OrderedDict[tuple[int, ...], Prefix] = OrderedDict()  # oldest use first

    def find_longest(self, ids: tuple[int, ...], needs_states: bool) -> Prefix | None:
        """Return the longest cached prefix of `ids`."""
        exact = self._prefixes.get(ids)
        if not exact or (needs_states and exact.states is None):
            matches = (
                prefix
                for prefix in self._prefixes.values()
                if (prefix.states is not None or not needs_states)
                and ids[: prefix.length] == prefix.ids
            )
            exact = max(matches, key=lambda prefix: prefix.length, default=None)
        if exact:
            self._prefixes.move_to_end(exact.ids)
        return exact

    def add(self, prefix: Prefix) -> None:
        """Store `prefix`, and evict older entries until the cache is within its limits."""
        self._prefixes[prefix.ids] = prefix
        self._prefixes.move_to_end(prefix.ids)
        size = sum(entry.byte_count for entry in self._prefixes.values())
        limit = min(MAX_CACHE_BYTES, MEMORY_FRACTION * (get_free_bytes(self.device) + size))
        while len(self._prefixes) > (1 if size > limit else MAX_PREFIX_COUNT):
            size -= self._prefixes.popitem(last=False)[1].byte_count

    def clear(self) -> None:
        self._prefixes.clear()
