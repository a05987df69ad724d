import gzip
import io
import shutil

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

import dhdp
from dhdp.datasets import read_labels

COUNTS = [[2, 0, 1], [0, 0, 0], [0, 3, 1]]
WORDS = ["café", "naïve", "zoo"]
TEXTS = {
    "corpus.dat": "2 0:2 2:1\n0\n2 1:3 2:1\n",
    "docword.txt": "3\n3\n4\n1 1 2\n1 3 1\n3 2 3\n3 3 1\n",
    "unnamed": "3\n3\n4\n1 1 2\n1 3 1\n3 2 3\n3 3 1\n",
    "corpus.MTX": "%%MatrixMarket matrix coordinate integer general\n% note\n"
    "3 3 4\n1 1 2\n1 3 1\n3 2 3\n3 3 1\n",
    "prose.txt": "Café, zoo, café.\n-\nnaïve naïve Naïve zoo\n",
}
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "stray spaces": lambda text: " " + text.replace("\n", " \t\n ").replace("1 1", "1   1"),
    "no last line end": str.rstrip,
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
}


def write_text_file(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize("zipped", ["", ".gz"])
@pytest.mark.parametrize("style", SAVED_AS)
@pytest.mark.parametrize("name", TEXTS)
def test_every_format_as_people_save_it(tmp_path, name, style, zipped):
    path = write_text_file(tmp_path / (name + zipped), SAVED_AS[style](TEXTS[name]))
    words = write_text_file(tmp_path / "words", SAVED_AS[style]("\n".join(WORDS) + "\n"))
    assert dhdp.read_corpus(path).counts.toarray().tolist() == COUNTS
    corpus = dhdp.read_corpus(path, words)
    assert (corpus.counts.toarray().tolist(), corpus.vocabulary) == (COUNTS, WORDS)
    assert dhdp.read_corpus(path, labels=words).labels.tolist() == WORDS


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("name", ["docword.txt", "unnamed", "corpus.MTX"])
def test_numbers_that_went_through_a_spreadsheet(tmp_path, name, separator):
    rows = [[line] if "%" in line else line.split() for line in [*TEXTS[name].splitlines(), ""]]
    path = write_text_file(
        tmp_path / name, "\r\n".join(separator.join([*row, "", "", ""][:3]) for row in rows)
    )
    assert dhdp.read_corpus(path).counts.toarray().tolist() == COUNTS


@pytest.mark.parametrize(
    "name, text",
    [
        ("quoted.txt", '"Café"\n"naïve"\n""\n"zoo"\n'),
        ("some-quoted.CSV", 'Café\n"naïve"\nzoo\n'),
        ("empty-cells.txt", "Café,\nnaïve,\n,\nzoo,\n"),
        ("second-column.csv", ';Café;\n;"naïve";\n;;\n;zoo;\n'),
    ],
)
def test_lists_that_went_through_a_spreadsheet(tmp_path, name, text):
    words, prose = (
        write_text_file(tmp_path / name, text),
        write_text_file(tmp_path / "a.txt", TEXTS["prose.txt"]),
    )
    assert dhdp.read_corpus(prose, words).counts.toarray().tolist() == COUNTS
    assert dhdp.read_corpus(prose, labels=words).labels.tolist() == ["Café", "naïve", "zoo"]
    write_text_file(prose, TEXTS["prose.txt"] + "kept")
    assert dhdp.read_corpus(prose, stop_words=words).vocabulary == ["kept"]


@pytest.mark.parametrize(
    "entries", [[",", '"', "1,000", ";", '"'], ['"', "a", '"b"'], ["Doe, J", "Roe, R"]]
)
def test_a_lists_own_punctuation_is_kept(tmp_path, entries):
    path = write_text_file(tmp_path / "list.txt", "\n".join(entries))
    assert read_labels(path, len(entries)).tolist() == entries


def test_doubtful_labels_are_named(tmp_path):
    with pytest.raises(ValueError, match=r"several columns, as in '1 \| sport'"):
        read_labels(write_text_file(tmp_path / "labels.txt", "1,sport\n2,news"), 2)
    with pytest.warns(UserWarning, match="'Sport' and 'sport' count as two classes"):
        read_labels(write_text_file(tmp_path / "labels.txt", "sport\nSport"), 2)


def test_a_cell_of_several_lines_is_one_document(tmp_path):
    path = write_text_file(
        tmp_path / "a.csv", '"Café, zoo,\r\ncafé."\r\n-\r\nnaïve naïve Naïve zoo'
    )
    assert dhdp.read_corpus(path).counts.toarray().tolist() == COUNTS


def test_npz(tmp_path):
    buffer = io.BytesIO()
    sparse.save_npz(buffer, sparse.csc_matrix(np.array(COUNTS, float)))
    for name, content in (
        ("a.npz", buffer.getvalue()),
        ("a.npz.gz", gzip.compress(buffer.getvalue())),
    ):
        (tmp_path / name).write_bytes(content)
        assert dhdp.read_corpus(tmp_path / name).counts.toarray().tolist() == COUNTS


@pytest.mark.parametrize(
    "sparse_format, array_name, value",
    [
        ("csr", "indptr", [0, 2, 2, -(2**31)]),
        ("csr", "indptr", [0, 9, 9, 0]),
        ("bsr", "data", None),
    ],
)
def test_an_npz_that_points_outside_itself_is_refused(tmp_path, sparse_format, array_name, value):
    sparse.save_npz(tmp_path / "good.npz", sparse.coo_array(COUNTS).asformat(sparse_format))
    with np.load(tmp_path / "good.npz") as arrays:
        np.savez(tmp_path / "a.npz", **{**arrays, array_name: value or arrays[array_name][..., :0]})
    with pytest.raises(ValueError, match=r"a\.npz: .*(damaged|not a sparse matrix)"):
        dhdp.read_corpus(tmp_path / "a.npz")


def test_text_options_and_a_models_vocabulary(tmp_path):
    path = write_text_file(tmp_path / "a.txt", "the cat sat\nthe cat ran\n")
    assert dhdp.read_corpus(path, stop_words="english", min_df=2).vocabulary == ["cat"]
    assert dhdp.read_corpus(path, ["ran", "dog", "Cat"]).counts.toarray().tolist() == [
        [0, 0, 1],
        [1, 0, 1],
    ]


def test_a_longer_vocabulary_adds_unused_words_to_ldac(tmp_path):
    path = write_text_file(tmp_path / "a.dat", TEXTS["corpus.dat"])
    assert dhdp.read_corpus(path, [*WORDS, *"abcd"]).counts.shape == (3, 7)
    with pytest.warns(UserWarning, match="if 'Words' is a title"):
        dhdp.read_corpus(path, ["Words", *WORDS])
    with pytest.raises(ValueError, match="3 words, but the vocabulary 2"):
        dhdp.read_corpus(path, WORDS[:2])


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.dat", b"1 0:1\n2 0:1\n", "line 2 declares 2 words but has 1"),
        ("a.dat", b"1 0:1\n1 0 1\n", "line 2 is not"),
        ("a.dat", b"1 0:1\n1 0:x\n", "line 2"),
        ("a.dat", b"1 0:-1\n", "Negative"),
        ("a.dat", b"1 0:1.5\n", "whole numbers"),
        ("a.dat", b"1 0:nan\n", "NaN"),
        ("a.dat", b"1 999999999:1\n", "over the limit"),
        ("docword", b"1\n2\n2\n1 1 1\n", "declares 2 entries"),
        ("docword", b"1\n2\n1\n1 0 1\n", "word ids run from 1 to 2"),
        ("docword", b"1\n2\n2\n1 1 1\n1 2\n", "line 5 is not three numbers"),
        ("docword", b"99999999999\n2\n0\n", "over the limit"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate integer general\n1 1 1\n1 1 1.5\n", "whole"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate real general\n1 1 999999999\n", "declares"),
        ("a.txt", "café au lait".encode("cp1252"), "not UTF-8"),
        ("a.txt", "café au lait".encode("utf-16"), "not UTF-8"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1,5\n", "'1 1 1,5'"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1 300\n", "three"),
        ("docword", b"1\n2\n1\n1 1,300\n", "line 4 is not three numbers"),
        ("a.csv", b"id,text\n1,some words\n", "--text-column"),
        ("a.csv", b'"some words\nmore words\n', "a quote is misplaced"),
        ("a.txt", b"", "the file is empty"),
        ("a.txt.gz", gzip.compress(b"some words")[:-9], "ended before"),
        ("a.npz", b"nothing", "not a sparse matrix"),
        ("a.txt", b"type\ts1\ts2\nA[C>A]A\t12\t30\nA[C>T]G\t45\t7\n", "--format table"),
        ("a.txt", b"cat dog\n1 2\n3 4\n", "--format table"),
        ("a.dat", b"-1 3:2 5:1\n+1 2:1\n", "looks like numbers"),
        ("a.txt", b"d1\tsport\tgoal match\nd2\tfood\tbread soup\n", "--text-column"),
        ("a.txt", b'id,text\nd1,"goal, match"\nd2,bread soup\n', "--text-column"),
        ("a.txt", b"goal match,1,5\nbread soup,0,3\n", "--text-column"),
        ("a.txt", b'["goal match", "bread soup"]', "looks like JSON"),
        ("a.txt", b"d1|goal match\nd2|bread soup\n", "--text-column"),
        ("a.txt", b'{"text": "goal match"}\n', "--format jsonl"),
        ("a.jsonl", b'{"text": "goal match"}\n', "--text-column"),
        ("a.json", b'[\n{"text": "goal match"}\n]', "line 1 must be one JSON object"),
        ("a.xml", b"<?xml version='1.0'?>\n<doc>goal match</doc>", "markup"),
        ("a.txt", b"%PDF-1.4\n1 0 obj", "binary"),
        ("a.rtf", b"{\\rtf1 goal match}", "binary"),
        ("a.txt", gzip.compress(b"goal match"), "binary"),
        ("a.txt", b"goal match\n" * 30 + b"\0", "binary"),
    ],
)
def test_bad_files_are_named_with_their_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        dhdp.read_corpus(tmp_path / name)


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives_are_refused(tmp_path, archive_format):
    (tmp_path / "documents").mkdir()
    write_text_file(tmp_path / "documents/a.txt", "goal match")
    path = shutil.make_archive(tmp_path / "corpus", archive_format, tmp_path / "documents")
    with pytest.raises(ValueError, match="binary file"):
        dhdp.read_corpus(path)


@pytest.mark.parametrize(
    "text, token_count",
    [
        ("12\t30 apples\n", 3),
        ("Bread, soup\nGoal, match\n", 4),
        ("costs 1,000 euros\nsaves 2,500 euros\n", 6),
        ("stieg um 3,5 Prozent\nfiel um 1,25 Prozent\n", 8),
        ("it costs 1,50,000 rupees\nwe save 2,00,000 rupees\n", 8),
        ("good phone,works fine\nbad battery,died fast\n", 8),
        ("nice goal ;)\ncold soup ;(\n", 4),
        ("bread &amp;soup today\nthe AT&amp;T shares\n", 8),
        ("[[Main Page]] is linked\n", 4),
        ('["Quoted" title] and text\n', 4),
        ("1984\n2001\n300\nthe matrix\nblade runner\nstar wars\n", 9),
        ("[music] hello there\n{laughs} good bye\n", 6),
        ("2024 10:30 the meeting starts\n2024 11:45 the meeting ends\n", 12),
    ],
)
def test_prose_that_resembles_another_format(tmp_path, text, token_count):
    path = write_text_file(tmp_path / "a.txt", text)
    format = "text" if "\t" in text else None
    assert dhdp.read_corpus(path, format=format).counts.sum() == token_count


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64, np.int8, np.float32])
@pytest.mark.parametrize("container", [np.array, sparse.coo_array])
def test_matrix_market_as_scipy_writes_it(tmp_path, dtype, container):
    expected = [[4, 0, 0], [0, 0, 5]]
    mmwrite(tmp_path / "a.mtx", container(np.array(expected, dtype)))
    corpus = dhdp.read_corpus(tmp_path / "a.mtx")
    assert (corpus.counts.toarray().tolist(), corpus.document_ids.tolist()) == (expected, [1, 2])
    transposed = dhdp.read_corpus(tmp_path / "a.mtx", ["cat", "dog"], transpose=True)
    assert transposed.counts.T.toarray().tolist() == expected


@pytest.mark.parametrize("text", ["cat dog\n\nstock\ngoal\n", "1 0:1\n\n1 1:1\n0\n"])
def test_document_ids_are_line_numbers(tmp_path, text):
    corpus = dhdp.read_corpus(write_text_file(tmp_path / "a.txt", text))
    assert (corpus.document_ids.tolist(), corpus.labels) == ([1, 3, 4], None)


def test_real_table(real_data):
    path = real_data / "corpora/bbc/corpus.tsv"
    corpus = dhdp.read_corpus(path, text_column=1, label_column=3)
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    assert corpus.labels.tolist() == [row[2] for row in rows]
    assert corpus.counts.sum(axis=1).tolist() == [len(row[0].split()) for row in rows]


def test_real_corpora(real_data):
    ap = dhdp.read_corpus(
        real_data / "corpora/ap/ap.dat", real_data / "corpora/ap/vocab.txt"
    ).counts
    kos = dhdp.read_corpus(real_data / "corpora/kos/docword.kos.txt").counts
    assert (*ap.shape, ap.sum()) == (2246, 10473, 435838)
    assert (*kos.shape, kos.sum()) == (3430, 6906, 467714)


def test_the_first_parameter_is_named_path(tmp_path):
    path = write_text_file(tmp_path / "a.txt", TEXTS["prose.txt"])
    assert dhdp.read_corpus(path=path).vocabulary == WORDS
