"""`mldr export`. Tracing takes seconds, so each test asks much of one file."""

import ast
import json
import re
import subprocess
import sys
from itertools import permutations

import numpy as np
import onnx
import onnxruntime
import pytest

import mldr as package
from mldr.features.decode import load_pixels
from mldr.features.preprocessing import Preprocessing
from tests.features.helpers import picture, save_turned
from tests.helpers import FORMAT_1, NEW, ROOT, mldr, refusal, save_tagging_model, write_table
from tests.workflows.tag_helpers import SIGLIP, model_of


def assert_agrees(path, tagged, tolerance=2e-3):
    session = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    size, interpolation = (about["preprocessing"][key] for key in ("size", "interpolation"))
    (given,) = session.get_inputs()
    assert (given.name, given.type) == ("pixels", "tensor(uint8)")
    assert given.shape == ["images", 3, size, size] and about["labels"] == tagged.names
    steps = Preprocessing(size, interpolation=interpolation)
    pixels = np.stack([load_pixels(photo, steps) for photo in tagged.paths])
    for rows in (slice(None), slice(4, 5)):
        scores, labels = session.run(["scores", "labels"], {"pixels": pixels[rows]})
        np.testing.assert_allclose(scores, tagged.scores[rows], atol=tolerance, equal_nan=False)
        assert labels.dtype == bool and labels.tolist() == tagged.labels[rows].tolist()
    assert str(ROOT).encode() not in path.read_bytes()


@pytest.mark.thorough
def test_a_tagger_goes_with_all_that_it_has_learnt(tiny, tmp_path):
    photos, saved, out = tiny.parent / "data/old", tmp_path / "my.tagger", tmp_path / "model.onnx"
    ids, cells = [f"{row:05}.png" for row in range(6)], np.eye(2)[np.arange(6) % 2]
    examples = write_table(tmp_path / "examples.csv", ids, ["sea", "trees"], cells)
    given = {"hierarchy": "site: sea, trees", "examples": examples, "lean": 1, "max_labels": 2}
    tagged = package.tag(photos, "sea|tea,trees,star", model=SIGLIP, save_tagger=saved, **given)
    assert (tagged.labels != (tagged.scores > 0.12)).any()  # the rule has something to do
    mldr("export", "--tagger", saved, "--out", out)
    assert_agrees(out, package.tag(tagged.paths[6:], tagger=saved))
    assert {*tmp_path.iterdir()} == {saved, out, examples}


@pytest.mark.thorough
def test_rules_over_many_labels_are_one_loop(tiny, tmp_path):
    photos, out = tiny.parent / "data/old", tmp_path / "model.onnx"
    # Spelt in the letters that this tokenizer knows, so that no two labels tie.
    names = ["".join(letters) for letters in permutations("aeirst", 3)]
    given = {"labels": names, "model": SIGLIP, "lean": 1, "exclusive": [names[::2], names[1::2]]}
    tagged = package.tag(photos, transductive=False, **given)
    assert (tagged.labels != (tagged.scores > 0.12)).any()
    package.Tagger(**given).export(out)
    assert_agrees(out, tagged)
    kinds = [node.op_type for node in onnx.load(out).graph.node]
    assert kinds.count("Loop") == 1 and kinds.count("ScatterElements") < len(names)


def test_a_student_goes_with_its_own_labels_and_runs_as_the_guide_says(tiny, trained, tmp_path):
    run = model_of("student", tiny, trained)["ckpt_path"]
    mldr("export", "--ckpt_path", run, "--out", tmp_path / "model.onnx")
    assert_agrees(tmp_path / "model.onnx", package.tag(tiny.parent / "data/new", ckpt_path=run))

    photo = save_turned(picture().resize((900, 600)), tmp_path / "new.jpg", 6)
    guide = (ROOT / "docs/guide/deploying.md").read_text("utf-8")
    script = re.search(r"```python\n(import json\n.*?)```", guide, re.S)[1]
    script += "import sys; assert 'torch' not in sys.modules; print(scores.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    tags, scores = map(ast.literal_eval, printed.splitlines())
    expected = package.tag(photo, ckpt_path=run)
    assert [tags] == expected.tags
    np.testing.assert_allclose(scores, expected.scores, atol=0.01)


@pytest.mark.thorough
@pytest.mark.parametrize("fit", [False, True])
@pytest.mark.parametrize("kind", ["words", "svr", "fine-tuned", "clip", "siglip2", "metaclip_2"])
def test_every_other_kind_of_model_goes_too(kind, fit, tiny, trained, tmp_path):
    if kind == "svr":
        model = {"ckpt_path": FORMAT_1 / "svr.ckpt", "space": FORMAT_1 / "vectors.txt"}
    elif kind in ("siglip2", "metaclip_2"):
        model = {"model": save_tagging_model(tmp_path / "model", kind)}
    else:
        model = model_of(kind, tiny, trained)
    model, photos = {"labels": NEW} | model, tiny.parent / "data/old"
    tagger = package.Tagger(**model)
    (tagger.fit(photos) if fit else tagger).export(tmp_path / "model.onnx")
    tagged = package.tag(photos, transductive=fit, **model)
    assert_agrees(tmp_path / "model.onnx", tagger(tagged.paths) if fit else tagged)
    if fit:  # what a fit passes on has groups in place of photos, which moves scores a little
        assert_agrees(tmp_path / "model.onnx", tagged, tolerance=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out m.onnx", "what to export"),
        ("--tagger my.tagger", "out"),
        ("--tagger my.tagger --out my.tagger", ".onnx"),
        ("--tagger my.tagger --out m.onnx", "no such file"),
        (f"--tagger {FORMAT_1}/clip.tagger --model {SIGLIP} --out m.onnx", "other weights"),
    ],
)
def test_mistakes_are_explained(tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(capsys, "export", *options.split())
    assert not [*tmp_path.iterdir()]
