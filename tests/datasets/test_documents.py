import pandas as pd
import pytest

import dhdp


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode())
    return directory


def test_directory_of_classes(tmp_path):
    documents = {"food/1.txt": "", "sport/2.txt": "goal\n\nmatch", "sport/old/10": "\ufeffgoal"}
    ignored = dict.fromkeys([".DS_Store", "sport/Thumbs.db", "__MACOSX/1.txt", "README.TXT"], "\0")
    with pytest.warns(UserWarning, match="README.TXT"):
        corpus = dhdp.read_corpus(write_files(tmp_path, documents | ignored))
    assert corpus.document_ids.tolist() == list(documents)
    assert corpus.labels.tolist() == ["food", "sport", "sport"]
    assert corpus.counts.toarray().tolist() == [[0, 0], [1, 1], [1, 0]]


@pytest.mark.parametrize(
    "names, labels",
    [
        (["2.txt", "10.txt"], None),
        (["test/pos/1.txt", "train/neg/1.txt"], ["pos", "neg"]),
        (["bbc/food/1.txt", "bbc/sport/1.txt"], ["food", "sport"]),
        (["imdb/test/pos/1.txt", "imdb/train/neg/1.txt"], ["pos", "neg"]),
        (["20news-bydate-test/autos/1", "20news-bydate-train/space/1"], ["autos", "space"]),
        (["steam_train/1.txt", "toy_train/1.txt"], ["steam_train", "toy_train"]),
    ],
)
def test_directory_layouts(tmp_path, names, labels):
    corpus = dhdp.read_corpus(write_files(tmp_path, dict.fromkeys(names, "goal")))
    assert corpus.list_columns()[:2] == [labels, names]


def test_a_binary_document_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"b\.pdf: is a binary file"):
        dhdp.read_corpus(write_files(tmp_path, {"a.txt": "goal", "b.pdf": "%PDF-1.4"}))


def test_strings_keep_their_positions():
    corpus = dhdp.read_corpus(["goal\x1b match", "", None, ["goal"]], labels=[3, 1, 1, 2])
    assert corpus.counts.toarray().tolist() == [[1, 1], [0, 0], [0, 0], [1, 0]]
    assert corpus.list_columns() == [[3, 1, 1, 2], [1, 2, 3, 4], ["goal match", "", "", "goal"]]
    assert dhdp.read_corpus(["word " * 99]).excerpts[0] == "word " * 31 + "word…"


def test_pandas_objects_are_read_by_position():
    frame = pd.DataFrame(
        {"text": ["goal", None, "soup"], "topic": ["aa", "bb", "cc"]}, index=[2, 0, 1]
    )
    for corpus in (
        dhdp.read_corpus(frame.text, labels=frame.topic),
        dhdp.read_corpus(frame, text_column="text", label_column="topic"),
    ):
        assert corpus.counts.toarray().tolist() == [[1, 0], [0, 0], [0, 1]]
        assert corpus.list_columns()[:2] == [["aa", "bb", "cc"], [2, 0, 1]]
    with pytest.raises(ValueError, match=r"`labels\[1\]` has no label"):
        dhdp.read_corpus(frame.topic, labels=frame.text)


@pytest.mark.parametrize(
    "documents, labels",
    [
        ("cat\n\nbank\ngoal\n", "pets\n\nspam\nsport\n"),
        ("cat\n\nbank\ngoal\n", "pets\nspam\nsport"),
        ("cat\nbank\ngoal\n\n", "pets\nspam\nsport\n\n\n"),
        ("cat\n\nbank\ngoal\n", "Label\npets\n\nspam\nsport\n"),
        ("cat\nbank\ngoal\n", ",topic\n0,pets\n1,spam\n2,sport\n"),
        ("cat\nbank\ngoal\n", '"x"\n"1" "pets"\n"2" "spam"\n"3" "sport"\n'),
    ],
)
def test_labels_that_align(tmp_path, documents, labels):
    write_files(tmp_path, {"a.txt": documents, "labels": labels})
    corpus = dhdp.read_corpus(tmp_path / "a.txt", labels=tmp_path / "labels")
    assert corpus.labels.tolist() == ["pets", "spam", "sport"]


@pytest.mark.parametrize(
    "documents, labels, message",
    [
        ("cat\n\nbank\ngoal\n", "pets\nspam\n\nsport\n", "blank lines differ.*line 2"),
        ("1 0:1\n\n1 1:1\n0\n", "pets\nspam\n\nsport\n", "blank lines differ"),
        ("cat\n\nbank\ngoal\n", "pets\nspam\nsport\n\n", "blank lines differ"),
        ("cat\nbank\ngoal\n\n", "\npets\nspam\nsport\n", "blank lines differ"),
        ("cat\nbank\ngoal\n", "label\npets\n\nsport\n", "2 labels for 3 documents"),
        ("cat\n\nbank\ngoal\n", "pets\nnone\nspam\nsport\n", "4 labels for 3 documents"),
    ],
)
def test_labels_that_could_shift_are_refused(tmp_path, documents, labels, message):
    write_files(tmp_path, {"a.txt": documents, "labels": labels})
    with pytest.raises(ValueError, match=f"labels: .*{message}"):
        dhdp.read_corpus(tmp_path / "a.txt", labels=tmp_path / "labels")


def test_labels_beside_a_table_with_blank_rows(tmp_path):
    write_files(tmp_path, {"a.csv": 'text\ncat\n""\nbank\ngoal', "labels": "pets\nspam\n\nsport"})
    with pytest.raises(ValueError, match="blank lines differ"):
        dhdp.read_corpus(tmp_path / "a.csv", labels=tmp_path / "labels")


@pytest.mark.parametrize(
    "name, text",
    [
        ("gensim.txt", "2\n1\tapple\t1\n0\tpear\t1\n"),
        ("header.txt", "Word\npear\napple\n"),
        ("count.txt", "2\npear\napple\n"),
        ("pandas.csv", ",0\n0,pear\n1,apple\n"),
        ("r.csv", '"","x"\n"1","pear"\n"2","apple"\n'),
        ("mapping.json", '{"apple": 1, "pear": 0}'),
    ],
)
def test_vocabulary_layouts(tmp_path, name, text):
    write_files(tmp_path, {"a.ldac": "1 0:5\n1 1:2\n", name: text})
    assert dhdp.read_corpus(tmp_path / "a.ldac", tmp_path / name).vocabulary == ["pear", "apple"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("pear\n\napple\nplum\n", "line 2 is blank"),
        ("\npear\napple\nplum\nfig\n", "line 1 is blank"),
        ("word\npear\napple\nplum\nfig\n", "could be a header"),
        ("pear 5\napple 2\nplum 1\n", "layout"),
        ("pear\t5\napple\t2\nplum\t1\n", "several columns"),
        ("0\tpear\t5\n1\tapple\t2\n3\tplum\t1\n", "no word for id 2"),
    ],
)
def test_vocabularies_that_could_shift_are_refused(tmp_path, text, message):
    write_files(tmp_path, {"a.ldac": "1 0:5\n1 2:2\n", "words": text})
    with pytest.raises(ValueError, match=f"words: .*{message}"):
        dhdp.read_corpus(tmp_path / "a.ldac", tmp_path / "words")
