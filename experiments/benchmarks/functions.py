"""Processor time of the readers, the sampler and the model format at several sizes, on one thread.

The first call includes the compilation that the rows above it have not done, if NUMBA_CACHE_DIR is
an empty directory. Peak memory is what a call allocates through Python and NumPy, at the last size.
"""

import tempfile
import time
import tracemalloc
from functools import partial
from itertools import chain
from math import isqrt
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import io, sparse
from skimage.data import chelsea

import dhdp
import shapemask
from shapemask.runtime.threads import limit_threads

from ..common import parse_options, print_table
from .measuring import measure_min_time, simulate_corpus

TOKEN_COUNTS = [4_000, 400_000, 4_000_000]  # KOS and AP have about 450,000
CORPUS_FILES = {
    "LDA-C": "corpus.ldac",
    "UCI": "docword",
    "Matrix Market": "corpus.mtx",
    "`.npz`": "corpus.npz",
    "plain text": "corpus.txt",
}


def write_corpus_files(counts, directory):
    sparse.save_npz(directory / "corpus.npz", counts)
    io.mmwrite(directory / "corpus.mtx", counts)
    triples = (directory / "corpus.mtx").read_text().split("\n", 3)[3]
    (directory / "docword").write_text("{}\n{}\n{}\n".format(*counts.shape, counts.nnz) + triples)
    rows = (np.split(array, counts.indptr[1:-1]) for array in (counts.indices, counts.data))
    ldac_path, text_path = directory / "corpus.ldac", directory / "corpus.txt"
    with ldac_path.open("w") as ldac, text_path.open("w") as text:
        for words, word_counts in zip(*rows, strict=True):
            pairs = map("{}:{}".format, words.tolist(), word_counts.tolist(), strict=True)
            print(len(words), " ".join(pairs), file=ldac)
            print(" ".join(map("w{}".format, words.repeat(word_counts).tolist())), file=text)


def generate_corpus_calls(counts, directory):
    """Yield each row's name and function. A function must run before the next is requested."""
    write_corpus_files(counts, directory)
    labels, new_counts, path = np.arange(counts.shape[0]) % 4, counts[::10], directory / "model"
    hdp = dhdp.HDP(n_sweeps=1, n_chains=2, thin=1)
    for name, file_name in CORPUS_FILES.items():
        yield f"`read_corpus`, {name}", partial(dhdp.read_corpus, directory / file_name)
    yield "`HDP.fit`, one sweep of two chains", lambda: hdp.fit(counts)
    yield "`DHDP.fit`, one sweep", lambda: dhdp.DHDP(n_sweeps=1).fit(counts, labels)
    yield "`save`", lambda: dhdp.save(hdp, path)
    yield "`load`", lambda: dhdp.load(path)
    yield "`load` and `components_`", lambda: dhdp.load(path).components_
    hdp.estimate(0), hdp.estimate(1)  # cached, so the rows below exclude this time
    yield "`proportions_`", lambda: hdp.proportions_
    yield "`assignments`", hdp.assignments
    yield "`class_themes`", lambda: hdp.class_themes(labels)
    yield "`transform`, a tenth as many", lambda: hdp.transform(new_counts)
    yield "`perplexity`, a tenth as many", lambda: hdp.perplexity(new_counts)
    for function in (dhdp.top_words, dhdp.top_documents, dhdp.coherence, dhdp.match_themes):
        yield f"`{function.__name__}`", partial(function, hdp)


def generate_image_calls(n_tokens, directory):
    """Yield each row's name and function, for six pixels per token and one file per 100 tokens."""
    photo_path, mask_path, rgba_path = (directory / name for name in ("a.jpg", "b.png", "c.png"))
    photo = Image.fromarray(chelsea()).resize((3 * isqrt(n_tokens), 2 * isqrt(n_tokens)))
    photo.save(photo_path)
    mask = photo.convert("L").point(lambda level: 255 * (level > 120))
    mask.save(mask_path, compress_level=1)
    photo.putalpha(mask)
    photo.save(rgba_path, compress_level=1)
    names = [f"{index % 4}/{index}.png" for index in range(n_tokens // 100)]
    for path in (directory / root / name for root in ("images", "masks") for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    boxes = "".join(f"{name},1,2,3,4\n" for name in names)
    (directory / "boxes.csv").write_text(f"path,x_min,y_min,x_max,y_max\n{boxes}")
    yield "`read_image`, JPEG", partial(shapemask.read_image, photo_path)
    yield "`read_image`, transparent PNG", partial(shapemask.read_image, rgba_path)
    yield "`as_mask`, PNG", partial(shapemask.as_mask, mask_path, photo_path)
    load_dataset = partial(dhdp.load_dataset, directory / "images")
    yield "`load_dataset`, masks", partial(load_dataset, directory / "masks")
    yield "`load_dataset`, boxes", partial(load_dataset, directory / "boxes.csv")


def measure_peak_megabytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def main(arguments=None):
    options = parse_options(__doc__, arguments, tokens=TOKEN_COUNTS, words=10_000)
    rows = {}
    for n_tokens in options.tokens:
        counts = simulate_corpus(n_tokens, options.words)
        with tempfile.TemporaryDirectory() as directory, limit_threads():
            for name, function in chain(
                generate_image_calls(n_tokens, Path(directory)),
                generate_corpus_calls(counts, Path(directory)),
            ):
                row = rows.setdefault(name, [name])
                for _ in range(2 if n_tokens == options.tokens[0] else 1):
                    row.append(f"{measure_min_time(function, 1, time.process_time):.2f}")
                if n_tokens == options.tokens[-1]:
                    row.append(f"{measure_peak_megabytes(function):.0f}")
    size_columns = (f"{n_tokens:,} tokens, s" for n_tokens in options.tokens)
    print_table(("Call", "First call, s", *size_columns, "Peak, MB"), rows.values())


if __name__ == "__main__":
    main()
