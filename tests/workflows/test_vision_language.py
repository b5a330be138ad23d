"""Mul-DR on a vision-language trunk, through the commands."""

import json
from itertools import permutations

import numpy as np
import pytest
import pytorch_lightning as pl
import torch

import mldr as package
from mldr import MulDR
from mldr.callbacks import ZeroShotEvaluation
from mldr.datamodules import ZeroShotDataModule
from mldr.models.vision_language import prompt_vectors
from tests.helpers import (
    FORMAT_1,
    assert_same_table,
    events,
    metrics,
    mldr,
    refusal,
    stop_at,
    table,
    weights,
    write_landscapes,
    write_table,
)
from tests.workflows.test_failures import srun

MODEL = FORMAT_1 / "siglip"
FORMAT_2 = FORMAT_1.with_name("format-2")
METHODS = ("exdap", "dmp", "tramp", "adapt")
SEEN = ["sunrise", "mountain", "ocean", "forest", "city"]


def command(tiny, *options):
    data = ("--data-dir", tiny.parent / "data", "--data.auxiliary", "old/labels.csv")
    data += ("--data.target", "new/labels.csv", "--data.batch_size", 11)
    model = ("--model.trunk", MODEL, "--model.hidden", 8, "--trainer.accelerator", "cpu")
    return ("run", "--config", "siglip2", *data, *model, "--trainer.max_epochs", 2, *options)


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("residual")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLDR_CACHE", str(folder / "cache"))
        mldr(*command(tiny, "--out", folder / "run"))
    return folder / "run"


def test_untrained_it_gives_the_tags_of_mldr_tag(tiny, tmp_path):
    mldr(*command(tiny, "--trainer.max_epochs", 0, "--out", tmp_path / "run"))
    names = ",".join(table(tmp_path / "run/predictions.csv")[2])
    out = tmp_path / "tags.csv"
    mldr("tag", tiny.parent / "data/new", "--labels", names, "--model", MODEL, "--out", out)
    assert_same_table(tmp_path / "run/predictions.csv", out)


@pytest.mark.parametrize("space", [{}, {"space": "trunk"}])
def test_it_trains_under_a_plain_trainer_and_opens_no_word_vectors(tiny, space):
    folder = tiny.parent / "data"
    data = ZeroShotDataModule("old/labels.csv", "new/labels.csv", data_dir=folder, **space)
    model, evaluation = MulDR(str(MODEL), hidden=8), ZeroShotEvaluation()
    quiet = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    trainer = pl.Trainer(max_epochs=1, callbacks=[evaluation], **quiet)
    trainer.fit(model, data)
    assert torch.allclose(data.vectors_of(SEEN), prompt_vectors(str(MODEL), SEEN), atol=1e-6)
    [found] = trainer.test(model, data, verbose=False)
    assert {"test/adapt/map", "test/untrained_adapt/map"} <= set(found)


def test_a_test_shows_the_untrained_figures_for_seen_and_unseen_labels(tiny, run, tmp_path, capsys):
    ids, truth = [f"{row:05}.png" for row in range(120)], np.eye(3)[np.arange(120) % 3]
    photos = write_landscapes(tmp_path / "photos", "target", 120).parent
    mixed = write_table(photos / "labels.csv", ids, ["Ocean", "city", "trees"], truth)
    mldr("test", "--ckpt_path", run, "--data.target", mixed, "--out", tmp_path / "test")
    found, printed = metrics(tmp_path / "test"), capsys.readouterr().out
    assert set(found) == {a + b for a in ("", "untrained_") for b in METHODS}
    assert found["adapt"] == found["tramp"] != found["dmp"] != found["exdap"]
    trained, untrained = found["adapt"], found["untrained_adapt"]
    seen, unseen = trained["seen_map"], trained["unseen_map"]
    assert trained["harmonic_map"] == pytest.approx(2 * seen * unseen / (seen + unseen))
    assert unseen == pytest.approx(trained["per_label"]["trees"]["average_precision"])
    # Five labels are too few to show that the head serves new ones.
    assert unseen == pytest.approx(untrained["unseen_map"]) and seen != untrained["seen_map"]
    assert "untrained_adapt" in printed and f"{trained['harmonic_map']:.3f}" in printed
    logged = events(tmp_path / "test").Scalars("test/untrained_adapt/seen_map")
    assert logged[0].value == pytest.approx(untrained["seen_map"])

    saved, out = tmp_path / "my.tagger", tmp_path / "tags.csv"
    options = ("--labels", "Ocean,city,trees", "--save-tagger", saved, "--out", out)
    mldr("tag", photos, "--ckpt_path", run, *options)
    assert_same_table(out, tmp_path / "test/predictions.csv")
    np.testing.assert_allclose(package.tag(photos, tagger=saved).scores, table(out)[3], atol=0.03)


def test_a_stopped_run_is_a_whole_model_and_ends_as_an_unbroken_one(tiny, run, tmp_path):
    stop_at(5, *command(tiny, "--out", tmp_path / "run"))
    assert MulDR.load_from_checkpoint(tmp_path / "run").head.seen.terms is not None
    mldr(*command(tiny, "--out", tmp_path / "run"))
    torch.testing.assert_close(weights(tmp_path / "run"), weights(run), atol=0, rtol=0)
    assert not any(key.startswith("trunk.") for key in weights(run))
    tags = [
        package.tag(tiny.parent / "data/new", SEEN, ckpt_path=x) for x in (run, tmp_path / "run")
    ]
    np.testing.assert_array_equal(tags[0].scores, tags[1].scores)


def test_fine_tuning_moves_the_last_block_and_leaves_new_labels_to_the_pretrained_tower(
    tiny, run, tmp_path
):
    tuning = ("--model.unfreeze_epoch", 1, "--model.trunk_learning_rate", 0.01)
    mldr(*command(tiny, *tuning, "--trainer.precision", "bf16-mixed", "--out", tmp_path))
    tuned, before = (MulDR.load_from_checkpoint(x).trunk.stages() for x in (tmp_path, run))
    moved = [not all(map(torch.equal, a, b)) for a, b in zip(tuned, before, strict=True)]
    assert moved == [False] * (len(moved) - 1) + [True]
    assert metrics(tmp_path)["adapt"] == metrics(tmp_path)["untrained_adapt"]
    photos = tiny.parent / "data/new"
    stock = package.tag(photos, ["sea", "ocean"], model=MODEL).scores
    mixed = package.tag(photos, ["sea", "ocean"], ckpt_path=tmp_path).scores
    assert np.allclose(mixed[:, 0], stock[:, 0], atol=1e-4)
    assert not np.allclose(mixed[:, 1], stock[:, 1], atol=1e-2)


@pytest.mark.parametrize("loss", ["least_squares", "asymmetric"])
def test_each_loss_trains_the_head(tiny, run, tmp_path, loss):
    mldr(*command(tiny, "--model.loss", loss, "--inference.also", "[]", "--out", tmp_path))
    first, last = (point.value for point in events(tmp_path).Scalars("train/loss"))
    key = "head.image.regressors.weight"
    assert last < first and not torch.allclose(weights(tmp_path)[key], weights(run)[key])


def test_held_out_labels_decide_whether_the_head_serves_new_labels(tmp_path, monkeypatch):
    """Learning which dimensions are noise serves new labels; each label's ruse does not."""
    luck, dim = np.random.default_rng(0), prompt_vectors(str(MODEL), ["sea"]).shape[1]
    names = [f"label {number}" for number in range(45)]
    vectors = luck.normal(size=(dim, 45))
    vectors = dict(zip(names, (vectors / np.linalg.norm(vectors, axis=0)).T, strict=True))
    other = np.ones(dim) / dim**0.5

    def space(self, asked, words=None):
        return np.array([vectors.get(name, other) for name in asked], np.float32)

    monkeypatch.setattr("mldr.models.vision_language.TextSpace.vectors", space)
    own, truth = np.array([*vectors.values()]), np.eye(45)[np.arange(900) % 45]
    noise = 0.8 * luck.normal(size=(900, dim)) * (np.arange(dim) < 5)
    ruses = 0.5 * luck.normal(size=(45, dim))
    found = {}
    for name, points in (("shared", truth @ own + noise), ("own", truth @ (own + ruses))):
        points = points + 0.03 * luck.normal(size=points.shape)
        np.savez(tmp_path / "set.npz", embeddings=points, labels=truth, names=names)
        data = ("--data.auxiliary", tmp_path / "set.npz", "--data.unseen", ",".join(names[:10]))
        model = ("--model.trunk", MODEL, "--model.learning_rate", 0.005, "--trainer.max_epochs", 4)
        out = tmp_path / name
        mldr("run", "--config", "siglip2", *data, *model, "--inference.also", "[]", "--out", out)
        gain = metrics(out)["tramp"]["map"] - metrics(out)["untrained_tramp"]["map"]
        found[name] = MulDR.load_from_checkpoint(out).head.seen.generalises, gain
    assert found["shared"][0] and found["shared"][1] > 0.02
    assert found["own"] == (False, 0)


def write_features(path, names, labels):
    """Ready-made features in which each label has a direction."""
    luck = np.random.default_rng(0)
    points = labels @ luck.normal(size=(len(names), 16))
    regions = points[:, None] + luck.normal(size=(len(labels), 16, 16))
    areas, files = np.full((len(labels), 16), 2), [f"{path.stem}{n:03}" for n in range(len(labels))]
    np.savez(
        path,
        **{"embeddings": regions.mean(1), "regions": regions, "areas": areas},
        **{"labels": labels, "names": names, "files": files},
    )
    return path


def test_two_ranks_train_the_head_and_its_twin_as_one_does(tmp_path):
    names = ["".join(letters) for letters in permutations("aeirst", 2)]
    data = write_features(tmp_path / "set.npz", names, np.eye(30)[np.arange(331) % 30])
    options = ("run", "--config", "siglip2", "--model.trunk", MODEL, "--model.dropout", 0.2)
    options += ("--data.auxiliary", data, "--data.unseen", ",".join(names[:3]))
    options += ("--trainer.max_epochs", 2, "--trainer.accelerator", "cpu", "--inference.also", "[]")
    one, two = tmp_path / "one", tmp_path / "two"
    ranks = srun(tmp_path, mldr, *options, "--out", two)
    mldr(*options, "--out", one)
    for rank in ranks:
        status, output = rank.wait(300)
        assert status == 0 and (rank is ranks[1] or "2 ranks" in output), output
    assert weights(one)["head.twin.image.regressors.weight"].any()
    torch.testing.assert_close(weights(two), weights(one), atol=2e-4, rtol=0)
    first, second = (MulDR.load_from_checkpoint(run).head.seen for run in (one, two))
    assert first.gain == pytest.approx(second.gain, abs=1e-3)
    assert_same_table(two / "predictions.csv", one / "predictions.csv", tolerance=2e-3)


def test_a_label_that_a_set_does_not_list_is_not_learnt_as_absent(tmp_path, capsys):
    """Both sets show the same things, but only the first names the sea."""
    truth = np.eye(3)[np.arange(90) % 3]
    whole = write_features(tmp_path / "whole.npz", ["sea", "tree", "star"], truth)
    with np.load(whole) as file:
        arrays = {**file, "files": [f"other{row:03}" for row in range(90)]}
    np.savez(tmp_path / "part.npz", **{**arrays, "labels": truth[:, 1:], "names": ["tree", "star"]})
    np.savez(tmp_path / "wrong.npz", **{**arrays, "labels": truth * [0, 1, 1]})
    # The test counts only images that were not trained on.
    np.savez(new := tmp_path / "new.npz", **{**arrays, "embeddings": arrays["embeddings"] + 1e-3})
    scores = {}
    for name in ("part", "wrong"):
        data = ("--data.auxiliary", f"[{whole}, {tmp_path / name}.npz]", "--data.target", new)
        options = ("--model.trunk", MODEL, "--trainer.max_epochs", 1, "--inference.also", "[]")
        mldr("run", "--config", "siglip2", *data, *options, "--out", tmp_path / name)
        *_, names, found = table(tmp_path / name / "predictions.csv")
        scores[name] = found[::3, names.index("sea")].mean()
    assert scores["part"] > 0.85 and scores["wrong"] < 0.65
    assert "Not unseen" not in capsys.readouterr().err  # to test seen labels is no mistake here


def test_the_format_2_checkpoint_gives_the_scores_that_it_gave(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(FORMAT_1)  # it names its model as ./siglip
    photos, path = tiny.parent / "data/new", FORMAT_2 / "residual.ckpt"
    scores = package.tag(photos, SEEN, ckpt_path=path).scores
    expected = json.loads((FORMAT_2 / "residual-scores.json").read_text())
    np.testing.assert_allclose(scores, expected, atol=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--data.space", "vectors.txt"), "brings its own space"),
        (("--model.projection", "svr"), "needs a timm trunk"),
        (("--model.image_size", 48), "as it was pretrained"),
    ],
)
def test_mistakes_are_explained(tiny, tmp_path, capsys, options, cause):
    assert cause in refusal(capsys, *command(tiny, *options, "--out", tmp_path))
