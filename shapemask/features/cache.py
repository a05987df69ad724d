"""The feature cache, through which a run reads and describes each image once."""

import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..io.images import ImageSource

# An entry this small, such as 35 detections, costs about as much as the object that holds it.
_MAX_UNCOUNTED_BYTES = 4096


@dataclass(frozen=True, eq=False)
class CachedImage:
    """An image with the values computed from it. Estimators accept one in place of the image.

    The image holds its own entries, so a cluster's worker receives only those that it needs.

    Attributes
    ----------
    source : path or array
    cache : FeatureCache or None
        The budget that `map_batches` charges for new entries. With None, it adds no entries.
    entries : dict
        Values that have `nbytes`, keyed by the settings that produced them.
    scratch : dict
        Intermediate values of a working copy, which are never cached.
    """

    source: ImageSource
    cache: FeatureCache | None = None
    entries: dict[Hashable, Any] = field(default_factory=dict)
    scratch: dict[Hashable, Any] = field(default_factory=dict)

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the entry for `key`, and add it first if it is missing."""
        if key not in self.entries:
            self.entries[key] = compute()
        return self.entries[key]


type ImageInput = ImageSource | CachedImage


def get_source(image: ImageInput) -> ImageSource:
    """Return the path or array of an image, whether or not it is cached."""
    return image.source if isinstance(image, CachedImage) else image


def copy_image(image: ImageInput) -> CachedImage:
    """Return a working copy, whose new entries are outside any budget and are freed with it."""
    entries = image.entries.copy() if isinstance(image, CachedImage) else {}
    return CachedImage(get_source(image), None, entries)


class FeatureCache:
    """A memory budget that the entries of several images share.

    A full cache rejects new entries. It does not evict the least recently used, since a fit scans
    its images in order, and would evict every entry just before its next use.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.n_bytes = 0
        # Each image's `entries`, by its id, and their counted keys. A reference to the image itself
        # would be a cycle, and would keep the arrays alive until the next garbage collection.
        self._counted: dict[int, tuple[dict[Hashable, Any], list[Hashable]]] = {}
        self._evictable: list[int] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return FeatureCache, (self.max_bytes,)  # another process has its own memory

    def attach_images(self, images: Iterable[ImageInput]) -> list[CachedImage]:
        """Return the images as members of this cache. A `CachedImage` stays in its own."""
        return [
            image if isinstance(image, CachedImage) else CachedImage(image, self)
            for image in images
        ]

    def prioritise_images(self, images: Iterable[CachedImage]) -> None:
        """Allow the entries of all other images to be evicted, as a new split's fit requires."""
        protected = {id(image.entries) for image in images}
        with self._lock:
            self._evictable = [key for key in self._counted if key not in protected]

    def store_entries(self, image: CachedImage, entries: dict[Hashable, Any]) -> None:
        """Add to `image` each of `entries` that fits in the budget."""
        with self._lock:
            for key, value in entries.items():
                if value.nbytes <= _MAX_UNCOUNTED_BYTES:
                    image.entries[key] = value
                elif key not in image.entries and self._reserve_bytes(value.nbytes):
                    image.entries[key] = value
                    _, keys = self._counted.setdefault(id(image.entries), (image.entries, []))
                    keys.append(key)

    def _reserve_bytes(self, n_bytes: int) -> bool:
        while self.n_bytes + n_bytes > self.max_bytes:
            if not self._evictable:
                return False
            entries, keys = self._counted.pop(self._evictable.pop())
            self.n_bytes -= sum(entries.pop(key).nbytes for key in keys)
        self.n_bytes += n_bytes
        return True
