import gzip
import tracemalloc

import numpy as np
import pytest

import dhdp


def assert_refused_in_little_memory(message, *arguments, **options):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            dhdp.read_corpus(*arguments, **options)
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["txt", "ldac", "mtx", "npz", "csv", "jsonl"])
def test_decompression_limit(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}.gz"
    path.write_bytes(gzip.compress(b"1 0:1\n" * 200_000) * 2000)  # expands to 2.4 GB
    assert_refused_in_little_memory("decompression limit", path)
    assert_refused_in_little_memory("decompression limit", ["goal"], labels=path)


def test_decompression_limit_inside_npz(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", data=np.zeros(2**26, np.uint8))
    assert_refused_in_little_memory("decompression limit", tmp_path / "a.npz")


def test_line_length_limit(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"first\n" + b"word " * 7_000_000 + b"\nlast")
    assert_refused_in_little_memory("a line is longer than the limit", tmp_path / "a.txt")


@pytest.mark.parametrize(
    "name, text",
    [
        ("docword", "100000000\n1\n1\n1 1 1\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n100000000 1 1\n1 1 1\n"),
        ("a.ldac", "1 9999999:1\n"),
        ("a.csv", "a,b\n" * 20_000 + "," * 20_000),
    ],
    ids=["uci", "mtx", "ldac", "csv"],
)
def test_a_small_file_cannot_declare_a_huge_shape(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert_refused_in_little_memory("over the limit", tmp_path / name)
