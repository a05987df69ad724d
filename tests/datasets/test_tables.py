import csv
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dhdp
from dhdp.datasets.tables import read_table

ARTICLES = pd.DataFrame(
    {
        "id": ["007", "a2", "a3"],
        "topic": ["sport", "NA", "food"],
        "text": ['goal, "match"\nreferee', "", "café; null"],
    }
)
ARTICLE_COUNTS = [[0, 1, 1, 0, 1], [0, 0, 0, 0, 0], [1, 0, 0, 1, 0]]
COUNTS = pd.DataFrame([[12, 45], [30, 0], [4, 2]], ["s1", "s2", "s3"], ["A[C>A]A", "null"])
CELLS = st.text(st.sampled_from(list(",;|\t\"'\n \\#=aé猫0.")), max_size=8) | st.sampled_from(
    ["NA", "null", "007", "1e3", "True", "a\u2028b", "a\x0cb"]
)


@pytest.fixture
def read_text(tmp_path):
    def read_text(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return dhdp.read_corpus(tmp_path / name, **options)

    return read_text


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    rows=st.integers(2, 4).flatmap(
        lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=1)
    ),
    dialect=st.sampled_from(
        [(",", "csv"), (";", "csv"), ("\t", "csv"), ("\t", "tsv"), ("|", "txt")]
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_table_reads_back_equal(tmp_path_factory, rows, dialect, quoting, line_end, encoding):
    separator, suffix = dialect
    rows = [[f"column {index}" for index in range(len(rows[0]))], *rows]
    path = tmp_path_factory.getbasetemp() / f"table.{suffix}"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=line_end).writerows(
            rows
        )
    expected, line_number = {}, 1
    for row in rows:
        if any(cells := [cell.strip() for cell in row]):
            expected[line_number] = cells
        line_number += 1 + "".join(row).count("\n")
    table = read_table(path)
    assert dict(zip(table.line_numbers.tolist(), table.cells.tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    "name, text",
    [
        ("pandas.csv", ARTICLES.to_csv()),
        ("pandas.tsv", ARTICLES.to_csv(sep="\t", index=False)),
        ("pandas.txt", ARTICLES.to_csv(sep="\t", index=False)),
        ("pandas.jsonl", ARTICLES.to_json(orient="records", lines=True)),
        ("r.csv", ARTICLES.to_csv(quoting=csv.QUOTE_ALL)),
        ("excel.CSV", "\ufeffsep=;\r\n" + ARTICLES.to_csv(sep=";", lineterminator="\r\n")),
        ("titled.csv", "Exported articles,,\n\n" + ARTICLES.to_csv(index=False) + ",,\n"),
        ("capitals.csv", ARTICLES.rename(columns=str.title).to_csv()),
        ("concatenated.csv", ARTICLES[:1].to_csv() + ARTICLES[1:].to_csv()),
        (
            "write-table.txt",
            '"id" "topic" "text"\n"1" "007" "sport" "goal, \\"match\\"\nreferee"\n'
            '"2" "a2" NA ""\n"3" "a3" "food" "café; null"\n',
        ),
        (
            "unquoted.tsv",
            'id\ttopic\ttext\n007\tsport\t"goal match referee\na2\tNA\t\na3\tfood\tcafé null"\n',
        ),
        (
            "dialogue.tsv",
            'id\ttopic\ttext\n007\tsport\t"goal" match referee\na2\tNA\na3\tfood\t"café null\n',
        ),
    ],
)
def test_exports_of_a_text_table(read_text, name, text):
    corpus = read_text(name, text, text_column="text", label_column="topic", id_column="id")
    assert corpus.vocabulary == ["café", "goal", "match", "null", "referee"]
    assert corpus.counts.toarray().tolist() == ARTICLE_COUNTS
    assert corpus.labels.tolist() == ["sport", "NA", "food"]
    assert corpus.document_ids.tolist() == ["007", "a2", "a3"]


def test_rows_are_named_by_their_first_line(read_text):
    text = 'Title,,\nid,topic,text\na1,sport,"goal, match\nreferee"\n'
    text += "a2,,bread soup\n,,\na3,food,soup spoon\n"
    corpus = read_text("a.csv", text, text_column="text")
    assert (corpus.document_ids.tolist(), corpus.counts.sum()) == ([3, 5, 7], 7)
    assert corpus.excerpts[0] == "goal, match referee"
    with pytest.raises(ValueError, match="line 5 has no label"):
        read_text("a.csv", text, text_column="text", label_column="topic")


@pytest.mark.parametrize("convert", [int, str])
def test_columns_by_number(read_text, convert):
    text = "goal match\ttrain\tsport\n\ttest\tnews\nbread soup\t\tfood\n"
    corpus = read_text("a.txt", text, text_column=convert(1), label_column=convert(3))
    assert corpus.vocabulary == ["bread", "goal", "match", "soup"]
    assert corpus.counts.sum(axis=1).tolist() == [2, 0, 2]
    assert corpus.labels.tolist() == ["sport", "news", "food"]


@pytest.mark.parametrize(
    "text",
    [
        'text\n"goal, match"\nbread; soup\n',
        "Text\ngoal, match\nbread, soup\n",
        "tweet\ngoal match\nbread soup\n",
        "goal, match\nbread soup\n",
        '"x"\n"goal match"\n"bread soup"\n',
    ],
)
def test_a_single_column_is_text(read_text, text):
    corpus = read_text("a.csv", text)
    assert corpus.counts.toarray().tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]


@pytest.mark.parametrize("marker", ["NA", "#N/A", "NULL"])
def test_a_missing_text_is_an_empty_document(read_text, marker):
    corpus = read_text("a.csv", f"id,text\n1,goal\n2,{marker}\n", text_column="text")
    assert corpus.counts.toarray().tolist() == [[1], [0]]


def test_a_large_cell(read_text):
    corpus = read_text("a.csv", f'id,text\n1,"{"word, " * 400_000}"\n2,end', text_column="text")
    assert corpus.counts.toarray().tolist() == [[0, 400_000], [1, 0]]


def test_json_values(read_text):
    records = [{"y": 1, "text": ["café", "bread"]}, {"y": True, "text": None}]
    text = "\n\n".join(map(json.dumps, records))
    corpus = read_text("a.ndjson", text, text_column="text", label_column="y")
    assert (corpus.vocabulary, corpus.labels.tolist()) == (["bread", "café"], ["1", "True"])
    assert corpus.document_ids.tolist() == [1, 3]


@pytest.mark.parametrize(
    "name, text, options",
    [
        ("pandas.csv", COUNTS.to_csv(), {}),
        ("floats.csv", COUNTS.astype(float).to_csv(sep=";", decimal=","), {}),
        ("r.tsv", COUNTS.to_csv(sep="\t", index_label=False), {}),
        ("r.txt", COUNTS.to_csv(sep=" ", index_label=False), {"format": "table"}),
        ("titled.csv", "Counts,,\n,,\n" + COUNTS.to_csv(index_label="sample"), {}),
        ("totals.csv", ",A[C>A]A,null,All\ns1,12,45,57\ns2,30,0,30\ns3,4,2,6\nAll,46,47,93", {}),
        (
            "summe.csv",
            ";A[C>A]A;null;Summe\ns1;12;45;57\ns2;30;0;30\ns3;4;2;6\nGesamt;46;47;93",
            {},
        ),
        ("first.csv", ",Total,A[C>A]A,null\ns1,57,12,45\ns2,30,30,0\ns3,6,4,2", {}),
        ("reread.csv", ",Unnamed: 0,A[C>A]A,null\ns1,5,12,45\ns2,2,30,0\ns3,9,4,2", {}),
        ("reread-r.csv", ",X,A[C>A]A,null\ns1,1,12,45\ns2,2,30,0\ns3,3,4,2", {}),
        ("two-ids.csv", "id,name,A[C>A]A,null\n71,s1,12,45\n72,s2,30,0\n75,s3,4,2", {}),
        ("index.csv", COUNTS.reset_index(names="name").to_csv(), {"id_column": "name"}),
        ("words.txt", COUNTS.T.to_csv(sep="\t", index_label="type"), {"transpose": True}),
        ("last.csv", COUNTS.assign(name=COUNTS.index).to_csv(index=False), {}),
        ("named.csv", COUNTS.to_csv(index_label="text"), {"id_column": "text"}),
        ("commas.tsv", COUNTS.to_csv(), {}),
    ],
)
def test_exports_of_a_count_table(read_text, name, text, options):
    corpus = read_text(name, text, **options)
    assert corpus.counts.toarray().tolist() == COUNTS.to_numpy().tolist()
    assert corpus.vocabulary == ["A[C>A]A", "null"]
    assert corpus.document_ids.tolist() == ["s1", "s2", "s3"]


@pytest.mark.parametrize(
    "text, document_ids",
    [
        ("cat,dog\n1,2\n\n3,0", [2, 4]),
        (",cat,dog\n0,1,2\n1,3,0", ["0", "1"]),
        ("SampleID,cat,dog\n17,1,2\n12,3,0", ["17", "12"]),
        ("doc_id,cat,dog\n17,1,2\n12,3,0", ["17", "12"]),
    ],
)
def test_numeric_ids_are_not_counts(read_text, text, document_ids):
    corpus = read_text("a.csv", text)
    assert corpus.counts.toarray().tolist() == [[1, 2], [3, 0]]
    assert corpus.document_ids.tolist() == document_ids


def test_numbers_as_column_names(read_text):
    assert read_text("a.csv", "0,1\n0,1\n3,0").counts.toarray().tolist() == [[0, 1], [3, 0]]
    assert read_text("a.csv", ",0\n0,goal\n1,soup", text_column="0").shape == (2, 2)
    corpus = read_text("a.csv", ",0\ngoal,1", text_column=1, label_column=2)
    assert corpus.labels.tolist() == ["0", "1"]
    text = "patient,cat\n" + "".join(f"{number},7\n" for number in range(1, 6))
    assert read_text("a.csv", text).vocabulary == ["cat"]


def test_a_count_table_follows_a_given_vocabulary(read_text):
    text = "y,dog,fox,cat\n1,1,2,3\n0,4,5,6"
    corpus = read_text("a.csv", text, vocabulary=["cat", "cow", "dog"], label_column="y")
    assert corpus.counts.toarray().tolist() == [[3, 0, 1], [6, 0, 4]]
    assert corpus.labels.tolist() == ["1", "0"]


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("cat,dog\n1,2\n3,-1", {}, "line 3, column 'dog'.*'-1'"),
        ("cat,dog\n1,0.5", {}, "whole numbers.*'0.5'"),
        ("cat,dog\n1,", {}, "line 2, column 'dog'"),
        ("cat;dog\n1;1.000", {}, "without separators"),
        ('cat,dog\n1,"1,000"', {}, "without separators"),
        ("cat,cat\n1,2", {}, "'cat' 2 times"),
        ("5,2\n3,4", {}, "must have a header"),
        ("doc,word,count\n1,1,2\n1,2,5", {}, "a column per word"),
        ("doc,word_id,value\n1,1,2\n1,2,5", {}, "a column per word"),
        ("cat,dog,label\n1,2,0\n3,0,1", {}, "'label' looks like labels.*--label-column"),
        ("patient,cat\n17,1\n12,3\n40,0\n33,2\n91,1", {}, "'patient' looks like ids.*--id-column"),
        ("y,text\nsport,goal\nmatch\nfood,soup", {"text_column": "text"}, "line 3 ends before"),
        ("text,label\ngoal match,1\nbread soup,0", {}, "--text-column"),
        ("comment,stars,votes\nthe soup was very cold,1,5", {}, "--text-column"),
        ("id,text\n1,goal, match\n2,soup", {"text_column": "text"}, "line 2 must have 2 cells"),
        ('id,text\n1,"goal\n2,"soup"', {"text_column": "text"}, "line 2: a quote"),
        ("id,text\n1,goal", {"text_column": "body"}, r"no column 'body'.*id \| text"),
        ("id,text\n1,goal", {"text_column": 2}, "given by name"),
        ("d1,goal", {"text_column": 0}, "from 1 to 2; got 0"),
        ("text,text\ngoal,soup", {"text_column": "text"}, "once; got 2"),
        ("id,text\n1,goal\n1,soup", {"text_column": "text", "id_column": "id"}, "'1' 2 times"),
        ('{"a": "goal"}\n{"b": "soup"}', {"text_column": "a", "format": "jsonl"}, "line 2 has no"),
        ("[" * 100_000, {"text_column": "a", "format": "jsonl"}, "line 1 must be one JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_tables(read_text, text, options, message):
    with pytest.raises(ValueError, match=f"a.csv: .*{message}"):
        read_text("a.csv", text, **options)
