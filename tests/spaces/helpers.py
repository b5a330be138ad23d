"""Vector files and tiny text models, in their real formats."""

import numpy as np

from mldr.spaces import open_space


def vectors_of(words, dim=6, seed=0):
    return dict(zip(words, np.random.default_rng(seed).normal(size=(len(words), dim)), strict=True))


def as_text(vectors, header=False, gap=" "):
    lines = [gap.join([word, *(f"{x:.6f}" for x in row)]) for word, row in vectors.items()]
    if header:
        lines.insert(0, f"{len(vectors)} {len(next(iter(vectors.values())))}")
    return "\n".join(lines) + "\n"


def as_binary(vectors, end=b"\n"):
    """word2vec's own tool ends each row with a line feed, and gensim does not."""
    rows = [f"{word} ".encode() + np.float32(row).tobytes() + end for word, row in vectors.items()]
    return f"{len(vectors)} {len(next(iter(vectors.values())))}\n".encode() + b"".join(rows)


def space_from(folder, content, name="vectors"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_space(folder / name)


def unit(vectors):
    vectors = np.asarray(vectors)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def assert_holds(space, vectors):
    assert space.vocabulary == list(vectors)
    np.testing.assert_allclose(space.matrix, unit(list(vectors.values())), atol=1e-5)


def save_tokenizer(folder):
    """Ten case-sensitive tokens: 0 pads, 1 starts and 9 ends."""
    import tokenizers
    import transformers

    words = ["<pad>", "<s>", "<unk>", "a", "photo", "of", "sea", "sand", "dunes", "</s>"]
    vocabulary = {word: number for number, word in enumerate(words)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 9)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", unk_token="<unk>", eos_token="</s>"
    )
    tokenizer.save_pretrained(folder)
    return tokenizer
