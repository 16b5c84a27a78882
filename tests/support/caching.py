"""A history in memory whose trials can leave things in a cache."""

from collections import defaultdict
from dataclasses import replace

from tests.support.world import World


class CachingWorld(World):
    """Its `behave` is given the trial's cache too, as a dict."""

    def __init__(self, folder, behave, *more, **options):
        super().__init__(folder, lambda v: behave(v, self._cache), *more, **options)
        self.caches = defaultdict(dict)  # by name; that of the shared one is empty

    def run(self, cell, cut=None):
        self._cache = self.caches[cell.case.cache_scope]
        result = super().run(cell, cut)
        return replace(result, trial=replace(result.trial, cached=bool(self._cache)))

    @property
    def downloads(self):
        return sum(map(bool, self.caches.values()))
