import numpy as np
import pytest

from mldr.spaces import open_space
from tests.helpers import mldr, refusal

TEXT = "sea 1 0 0\nsand 0 1 0\nbeach 1 1 0\nocean 9 0 1\nsky 0 0 1\n"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "vectors.txt").write_text(TEXT)
    return tmp_path / "vectors.txt"


@pytest.fixture
def corpus(tmp_path):
    """Lines on one of two topics, each with a phrase somewhere in it."""
    random, lines = np.random.default_rng(0), []
    for topic, phrase in [("sea", "killer whale"), ("town", "New York City")] * 300:
        words = [f"{topic}{number}" for number in random.integers(30, size=20)]
        words.insert(random.integers(20), phrase)
        lines.append(" ".join(words))
    (tmp_path / "corpus.txt").write_text("\n".join(lines))
    return tmp_path / "corpus.txt"


def test_training_finds_topics_and_phrases_of_two_and_three_words(tmp_path, corpus):
    for name in "a", "b":
        mldr("vectors", "train", corpus, "--out", tmp_path / name, "--workers", 1, "--epochs", 15)
    space = open_space(tmp_path / "a")
    assert space.dim == 100
    assert {word for word in space.vocabulary if "_" in word} == {"killer_whale", "new_york_city"}
    for label, topic in ("killer+whale", "sea"), ("New York City", "town"):
        near = space.nearest(space.vectors([label])[0], 11)[1:]
        assert all(word.startswith(topic) for word, _ in near)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "corpus.txt"}


def test_too_little_text_leaves_nothing_behind(tmp_path, source, capsys):
    message = refusal(
        capsys, "vectors", "train", source, "--out", tmp_path / "a", "--min-count", 99
    )
    assert "fewer than two words occur 99 times" in message
    assert list(tmp_path.iterdir()) == [source]


def test_a_converted_file_gives_the_same_vectors(tmp_path, source):
    mldr("vectors", "convert", source, "--out", tmp_path / "fast")
    names = ["sand-beach", "sky"]
    expected = open_space(source).vectors(names)
    source.unlink()
    np.testing.assert_array_equal(open_space(tmp_path / "fast").vectors(names), expected)


@pytest.mark.parametrize("action", ["train", "convert"])
def test_the_input_is_never_overwritten(source, capsys, action):
    assert "is an input" in refusal(capsys, "vectors", action, source, "--out", source)
    assert source.read_text() == TEXT


@pytest.mark.parametrize(
    ("labels", "line"),
    [(["sea"], "0.994\tocean"), (["sea", "sand"], "1.000\tbeach"), (["sea,sand"], "1.000\tbeach")],
)
def test_nearest_to_a_label_or_a_sum(source, capsys, labels, line):
    mldr("vectors", "nearest", *labels, "--space", source, "--top", 1)
    assert capsys.readouterr().out == line + "\n"


def test_nearest_needs_known_words_and_a_vocabulary(source, capsys):
    assert "did you mean sea" in refusal(capsys, "vectors", "nearest", "see", "--space", source)
    assert "no list of words" in refusal(capsys, "vectors", "nearest", "sea", "--space", "minilm")
