"""Coders: each learns its dictionary, encodes an image's regions and pools the codes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from shapemask import Regions
from shapemask.features.clustering import draw_exemplars, learn_centres
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.validation import check_array, check_choice, check_number

from .cells import Cells
from .codes import Codebook, GramCodebook
from .dictionary import learn_dictionary
from .fisher import POSITION_DIMENSIONS, FisherCodebook
from .lasso import MAX_ATOMS
from .pooling import POOLINGS, apply_signed_power, pool_codes

type Dictionary = np.ndarray | list[FisherCodebook]  # all models' atoms, or a codebook per model

_PATCHES_PER_WORD, _PATCHES_PER_GAUSSIAN = 50, 600
_MAX_NEIGHBOURS = 128


@dataclass(frozen=True)
class Coder(ABC):
    """The coding parameters of `PyramidClassifier`. By default, the dictionary is k-means atoms."""

    n_words: tuple[int, ...]  # one per model
    vocabulary: str
    penalty: float
    n_neighbours: int
    n_components: int
    pooling: str
    power: float

    codebook_class: ClassVar[type[Codebook]] = Codebook
    is_dense: ClassVar[bool] = False  # dense codes are pooled through `Cells`
    dtype: ClassVar[type] = np.float32  # of the pooled codes; float16 if they are long
    max_sampled_images: ClassVar[int] = 2000  # for the dictionary

    def __post_init__(self) -> None:
        for n_words in self.n_words:
            check_number("n_words", n_words, 1, MAX_ATOMS, integer=True)
        check_choice("vocabulary", self.vocabulary, ("learned", "random"))
        check_number("penalty", self.penalty, 1e-6, 1)
        check_number("n_neighbours", self.n_neighbours, 1, integer=True)
        check_number("n_components", self.n_components, 1, integer=True)
        check_choice("pooling", self.pooling, POOLINGS)
        check_number("power", self.power, 0.01, 2)

    @property
    def n_patches(self) -> int:
        """The number of patches that the dictionary is learned from; 0 if there is none."""
        return _PATCHES_PER_WORD * max(*self.n_words, 256)

    def get_widths(self, n_dimensions: int) -> list[int]:
        """Return the length of each model's vector for one window."""
        return list(self.n_words)

    def learn_dictionary(
        self, samples: list[list[Regions]], rng: np.random.Generator, n_jobs: int | None
    ) -> Dictionary:
        """Learn the dictionary from each model's sample of regions."""
        atoms = []
        for sample, n_words in zip(samples, self.n_words, strict=True):
            patches = np.concatenate([regions.descriptors for regions in sample])
            if self.vocabulary == "random":
                atoms.append(draw_exemplars(patches, n_words, rng))
            else:
                atoms.append(self._learn_atoms(patches, n_words, rng, n_jobs))
        return np.concatenate(atoms)

    def check_dictionary(self, dictionary: Any, n_dimensions: int) -> None:
        """Raise a ValueError unless `dictionary` has the form that `learn_dictionary` returns."""
        check_array("dictionary_", dictionary, (sum(self.n_words), n_dimensions))

    def build_codebooks(self, dictionary: Any) -> list[Any]:
        """Return each model's codebook, for `pool_regions`."""
        return list(map(self.codebook_class, np.split(dictionary, np.cumsum(self.n_words)[:-1])))

    @abstractmethod
    def pool_regions(self, regions: Regions, codebook: Any, layout: Any) -> np.ndarray:
        """Return (windows, width) codes. `layout` is window membership, or `Cells` if dense."""

    def _pool_codes(self, codes: Any, layout: Any) -> np.ndarray:
        return apply_signed_power(pool_codes(codes, layout, self.pooling), self.power)

    def _learn_atoms(
        self, patches: np.ndarray, n_words: int, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        return learn_centres(patches, n_words, rng)


class HardCoder(Coder):
    """See `hard_code`."""

    def pool_regions(self, regions: Regions, codebook: Codebook, layout: Any) -> np.ndarray:
        return self._pool_codes(codebook.encode_hard(regions.descriptors), layout)


class SparseCoder(Coder):
    """See `sparse_code`."""

    codebook_class = GramCodebook

    def pool_regions(self, regions: Regions, codebook: GramCodebook, layout: Any) -> np.ndarray:
        return self._pool_codes(codebook.encode_sparse(regions.descriptors, self.penalty), layout)

    def _learn_atoms(
        self, patches: np.ndarray, n_words: int, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        return learn_dictionary(patches, n_words, self.penalty, random_state=rng, n_jobs=n_jobs)


class LlcCoder(Coder):
    """See `llc_code`."""

    codebook_class = GramCodebook

    def __post_init__(self) -> None:
        super().__post_init__()
        limit = min(*self.n_words, _MAX_NEIGHBOURS)
        check_number("n_neighbours", self.n_neighbours, 1, limit, integer=True)

    def pool_regions(self, regions: Regions, codebook: GramCodebook, layout: Any) -> np.ndarray:
        return self._pool_codes(codebook.encode_llc(regions.descriptors, self.n_neighbours), layout)


class TriangleCoder(Coder):
    """See `triangle_code`."""

    is_dense, dtype, max_sampled_images = True, np.float16, 500

    def pool_regions(self, regions: Regions, codebook: Codebook, layout: Cells) -> np.ndarray:
        return self._pool_codes(codebook.encode_triangle(regions.descriptors), layout)


class FisherCoder(Coder):
    """See `FisherCodebook`."""

    is_dense, dtype, max_sampled_images = True, np.float16, 500

    @property
    def n_patches(self) -> int:
        return _PATCHES_PER_GAUSSIAN * max(self.n_words)

    def get_widths(self, n_dimensions: int) -> list[int]:
        n_dimensions = min(self.n_components, n_dimensions) + POSITION_DIMENSIONS
        return [2 * n_dimensions * n_words for n_words in self.n_words]

    def learn_dictionary(
        self, samples: list[list[Regions]], rng: np.random.Generator, n_jobs: int | None
    ) -> Dictionary:
        models = list(zip(samples, self.n_words, rng.spawn(len(samples)), strict=True))
        fit_codebook = partial(FisherCodebook.fit, n_components=self.n_components)
        return list(parallel_map(lambda model: fit_codebook(*model), models, n_jobs))

    def check_dictionary(self, dictionary: Any, n_dimensions: int) -> None:
        types = list(map(type, dictionary)) if isinstance(dictionary, list) else type(dictionary)
        check_choice("the types in dictionary_", types, [[FisherCodebook] * len(self.n_words)])
        for codebook, n_words in zip(dictionary, self.n_words, strict=True):
            codebook.check_state(n_words, n_dimensions, min(self.n_components, n_dimensions))

    def build_codebooks(self, dictionary: Any) -> list[Any]:
        return dictionary

    def pool_regions(self, regions: Regions, codebook: FisherCodebook, layout: Cells) -> np.ndarray:
        return codebook.pool_regions(regions, layout, self.power)


class IdentityCoder(Coder):
    """Pools the descriptors themselves, as one model with an empty dictionary."""

    is_dense, n_patches = True, 0

    def get_widths(self, n_dimensions: int) -> list[int]:
        return [n_dimensions]

    def check_dictionary(self, dictionary: Any, n_dimensions: int) -> None:
        check_array("dictionary_", dictionary, (0, n_dimensions))

    def build_codebooks(self, dictionary: Any) -> list[Any]:
        return [None]

    def pool_regions(self, regions: Regions, codebook: None, layout: Cells) -> np.ndarray:
        return self._pool_codes(regions.descriptors, layout)


CODERS: dict[str, type[Coder]] = {
    "hard": HardCoder,
    "sparse": SparseCoder,
    "llc": LlcCoder,
    "triangle": TriangleCoder,
    "fisher": FisherCoder,
    "none": IdentityCoder,
}
