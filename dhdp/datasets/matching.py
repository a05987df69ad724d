"""Matching the paths in mask directories and annotation files to a data set's images."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from shapemask.io.labels import normalise_label

from .sidecars import MASK_AFFIX, ROLE_DIRECTORY

type Key = tuple[str, ...]


class ImageIndex:
    """Looks images up by any suffix of their relative path, in any letter case."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self.images = images
        self.names = [image.parts[len(root.parts) :] for image in images]
        keys = list(map(make_key, self.names))
        self.directories = {name for key in keys for name in key[:-1]}
        self._by_name = _SuffixTable(keys)
        self._by_stem = _SuffixTable([(*key[:-1], _get_stem(key[-1])) for key in keys])

    def match_file(self, components: Key) -> list[int]:
        """Return the images of the mask file at this path within a mask directory."""
        *parents, name = make_key(components)
        stem = _get_stem(name)
        for directories in dict.fromkeys([tuple(parents), self._remove_roles(parents)]):
            for table, name in (
                (self._by_stem, stem),
                (self._by_name, stem),  # as in x.jpg.png
                (self._by_stem, MASK_AFFIX.sub("", stem)),
            ):
                if indices := table.get_indices((*directories, name)):
                    return self._select_image(indices, components, allow_shared_stem=True)
        return []

    def match_reference(self, reference: str, file: Path, scope: Key = ()) -> list[int]:
        """Return the image, if any, that a path written in `file` refers to.

        `scope` is the directory of `file` within a mask directory.
        """
        components = split_reference(reference)
        key = make_key(components)
        scoped = self._remove_roles([*make_key(scope), *key[:-1]]) + key[-1:]
        suffixes = (key[start:] for start in range(len(key)))
        indices = next(filter(None, map(self._by_name.whole.get, suffixes)), None)
        indices = self._by_name.get_indices(scoped) or indices or []
        indices = self._select_image(indices, components)
        # A longer path may lead to a different file whose path has the same ending.
        if indices and len(key) > len(self.names[indices[0]]):
            target = file.parent / PureWindowsPath(reference).as_posix()
            if target.is_file() and not filecmp.cmp(target, self.images[indices[0]]):
                return []
        return indices

    def _remove_roles(self, parents: list[str]) -> Key:
        return tuple(
            name
            for name in parents
            if name in self.directories or not ROLE_DIRECTORY.fullmatch(name)
        )

    def _select_image(
        self, indices: list[int], components: Key, allow_shared_stem: bool = False
    ) -> list[int]:
        if len(indices) < 2:
            return indices
        names = [self.names[index] for index in indices]
        if len({make_key(name[:-1]) for name in names}) == 1:
            # Their names differ only in letter case or extension.
            stem = _get_stem(components[-1])
            exact = [
                i for i, name in zip(indices, names, strict=True) if _get_stem(name[-1]) == stem
            ]
            if len(exact) == 1 or allow_shared_stem:
                return exact or indices
        raise ValueError(
            f"{'/'.join(components)!r} matches several images, such as {'/'.join(names[0])} and "
            f"{'/'.join(names[1])}; add its class directory"
        )


class _SuffixTable:
    def __init__(self, keys: list[Key]) -> None:
        self.whole: dict[Key, list[int]] = defaultdict(list)
        self.partial: dict[Key, list[int]] = defaultdict(list)
        for index, key in enumerate(keys):
            self.whole[key].append(index)
            # The first directory may be a split, under which masks are not divided by class.
            for suffix in {key[start:] for start in range(1, len(key))} | {(key[0], key[-1])}:
                self.partial[suffix].append(index)

    def get_indices(self, key: Key) -> list[int]:
        return self.whole.get(key) or self.partial.get(key, [])


class ReferenceLog:
    """Refuses the paths of two different files that match one image."""

    def __init__(self, index: ImageIndex) -> None:
        self._index, self._longest = index, dict[int, tuple[Key, str]]()

    def add_reference(self, image_index: int, reference: str) -> None:
        entry = make_key(split_reference(reference)), reference
        earlier = self._longest.get(image_index, entry)
        short, long = sorted([entry, earlier], key=lambda pair: len(pair[0]))
        if long[0][-len(short[0]) :] != short[0]:
            raise ValueError(
                f"{reference!r} and {earlier[1]!r} are different files, but both match "
                f"{self._index.images[image_index]}; keep the entries of one"
            )
        self._longest[image_index] = long


def _get_stem(name: str) -> str:
    return name.rpartition(".")[0] or name  # many times faster than Path.stem


def split_reference(reference: str) -> Key:
    """Split a path that was written on any operating system."""
    return PureWindowsPath(reference).parts


def make_key(components: Sequence[str]) -> Key:
    """Return the form in which paths are compared."""
    return tuple(map(normalise_label, components))
