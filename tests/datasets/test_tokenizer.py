from collections import Counter
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import CountVectorizer

import dhdp


def count_words(text, vocabulary=None, **options):
    corpus = dhdp.read_corpus(text.splitlines(), vocabulary, **options)
    totals = zip(corpus.vocabulary, corpus.counts.sum(axis=0).tolist(), strict=True)
    return {word: count for word, count in totals if count}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("नदी पानी किनारा\nपानी बारिश।", "नदी पानी किनारा पानी बारिश"),
        ("தமிழ் மொழி", "தமிழ் மொழி"),
        ("বাংলা ভাষা", "বাংলা ভাষা"),
        ("كِتَاب، جَدِيد", "كِتَاب جَدِيد"),
        ("می\u200cروم خانه", "می\u200cروم خانه"),
        ('\u200fשָׁלוֹם צה"ל', 'שָׁלוֹם צה"ל'),
        ("İzmir liman\nI\u0307zmir izmir", "izmir liman izmir izmir"),
        ("الطالـــب الطالب", "الطالب الطالب"),
        ("jusqu'ici lorsqu’il quest'anno aujourd'hui", "ici il anno aujourd'hui"),
        ("ΟΔΟΣ οδος", "οδος οδος"),
        ("猫 喝 水\n狗 喜欢 水", "猫 喝 水 狗 喜欢 水"),
        ("今日\u3000は ｺﾝﾋﾟｭｰﾀｰ を 使う。", "今日 は コンピューター を 使う"),
        ("中华人民共和国 首都 北京", "中华人民共和国 首都 北京"),
        ("\x1b[32mgreen\x1b[0m text", "green text"),
        ("물 한 잔을 마셨습니다", "물 한 잔을 마셨습니다"),
        ("แมว กิน\u200bปลา", "แมว กิน ปลา"),
        ("Tiếng Vie\u0323\u0302t", "tiếng việt"),
        ("ﬂour ｆｌｏｕｒ 𝐅lour flo\xadur Flour™", "flour flour flour flour flour"),
        ("don’t don't don´t м’ята col·legi", "don't don't don't м'ята col·legi"),
        ("the dog's 'bone' O'Brien l’eau dell'arte", "the dog bone o'brien eau arte"),
        (
            "a 1 3.14 1,000 end.Next e-mail new_york ___ ❤\ufe0f",
            "3.14 1,000 end next mail new_york",
        ),
    ],
)
def test_unicode_words(text, expected):
    assert count_words(text) == Counter(expected.split())


def test_plain_english_is_split_as_scikit_learn_splits_it():
    documents = ["The well-known cat (aged 12) sat; a dog's bone_meal!", "THE END -- x y zz"]
    vectorizer = CountVectorizer(ngram_range=(1, 2), stop_words="english")
    expected = vectorizer.fit_transform(documents).toarray().tolist()
    corpus = dhdp.read_corpus(documents, ngram_range=(1, 2), stop_words="english")
    assert corpus.vocabulary == vectorizer.get_feature_names_out().tolist()
    assert corpus.counts.toarray().tolist() == expected


@pytest.mark.parametrize(
    "options", [{}, {"min_df": 2}, {"min_df": 0.5, "max_df": 2}, {"max_df": 0.5}]
)
def test_document_frequency_limits_agree_with_scikit_learn(options):
    documents = ["cat, cat (dog) cat", "", "dog-cat ant ant", "Cat zebra"]
    vectorizer = CountVectorizer(**options)
    expected = vectorizer.fit_transform(documents).toarray().tolist()
    corpus = dhdp.read_corpus(documents, **options)
    assert corpus.vocabulary == vectorizer.get_feature_names_out().tolist()
    assert corpus.counts.toarray().tolist() == expected


def test_contractions_of_stop_words_are_removed():
    text = "We don’t sell bread\nThey'll buy ﬂour, it doesn't rot\nI'm, it's, won't"
    assert list(count_words(text, stop_words="english")) == ["bread", "buy", "flour", "rot", "sell"]
    assert count_words("don't stop", stop_words=["Don’t"]) == {"stop": 1}


@pytest.mark.parametrize(
    "text",
    [
        "今日は天気がとても良いので公園まで散歩に出かけました。\n駅前の新しい店でうどんを食べた。",
        "我们今天去公园，天气非常好。\n他喜欢喝茶，也爱看书。",
        "วันนี้อากาศดีมากเราจึงไปเดินเล่น ที่สวนสาธารณะใกล้บ้าน",
    ],
)
def test_unsegmented_text_is_refused(text):
    for options in ({}, {"min_df": 2}, {"vocabulary": ["天気"]}):
        with pytest.raises(ValueError, match="separate the words first"):
            count_words(text, **options)
    english = " ".join(f"word{index}" for index in range(100))
    with pytest.warns(UserWarning, match="separate the words first"):
        count_words(f"{english}\n{text}")


def test_token_pattern():
    assert count_words("猫喝水水", token_pattern=r"\p{Han}") == {"猫": 1, "喝": 1, "水": 2}
    assert count_words("#Cat dog", token_pattern=r"#(\w*)") == {"cat": 1}
    assert count_words("C++ a", token_pattern=r"\S*", stop_words=["a"]) == {"c++": 1}
    for pattern in ("(", "(a)(b)"):
        with pytest.raises(ValueError, match="`token_pattern` must"):
            count_words("cat", token_pattern=pattern)


def test_every_entry_of_a_given_vocabulary_can_be_counted():
    vocabulary = ["covid-19", "e-mail", "vaccine", "mail", "C++", "c", "u.s.", "New York", "ﬂour"]
    text = "(COVID-19) e-mail's vaccine-free mail, C++ or C? U.S. flour in new york"
    assert count_words(text, vocabulary) == dict.fromkeys(vocabulary, 1)
    with pytest.raises(ValueError, match="'Apple' and 'apple'"):
        count_words("apple", ["Apple", "apple"])
    assert count_words("Apple", ["Apple", "apple"], lowercase=False) == {"Apple": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"ngram_range": (1, 2), "stop_words": "english"},
        {"token_pattern": r"\S+"},
        {"lowercase": False},
        {"strip_accents": "unicode"},
        {"analyzer": "char_wb", "ngram_range": (2, 3)},
        {"binary": True, "max_features": 3},
    ],
)
def test_a_saved_model_splits_new_text_as_its_training_text(tmp_path, options):
    documents = ["The Café in the park, café", "cafe on a PARK-bench isn't open"]
    corpus = dhdp.read_corpus(documents, **options)
    assert corpus.vocabulary != dhdp.read_corpus(documents).vocabulary
    model = dhdp.HDP(n_sweeps=1).fit(corpus.counts, vocabulary=corpus.vocabulary)
    dhdp.save(model, tmp_path / "model.dhdp")
    actual = dhdp.read_corpus(documents, dhdp.load(tmp_path / "model.dhdp").vocabulary_)
    assert actual.counts.toarray().tolist() == corpus.counts.toarray().tolist()


def test_a_model_from_release_0_2_0_keeps_its_splitting():
    model = dhdp.load(Path(__file__).parents[1] / "storage/released/0.2.0/bigrams.dhdp")
    corpus = dhdp.read_corpus(["Don't buy the ﬂour in İzmir"], model.vocabulary_)
    assert corpus.counts.toarray().tolist() == model.counts_.toarray().tolist()
    assert {"don", "buy ﬂour", "zmir"} < set(model.vocabulary_)


def test_a_tokenizer_function_must_be_passed_again():
    vocabulary = dhdp.read_corpus(["a-b c"], tokenizer=str.split).vocabulary
    with pytest.raises(ValueError, match="function as `tokenizer`"):
        count_words("a-b", vocabulary)
    assert count_words("a-b a-b", vocabulary, tokenizer=str.split) == {"a-b": 2}
