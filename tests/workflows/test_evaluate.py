import shutil

import numpy as np
import pytest

from tests.helpers import (
    NEW,
    assert_same_table,
    metrics,
    mldr,
    refusal,
    snapshot,
    table,
    write_landscapes,
    write_vectors,
)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "moved")


def test_a_checkpoint_alone_repeats_the_evaluation(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = snapshot(run)
    mldr("test", "--ckpt_path", run / "checkpoints/last.ckpt")
    (again,) = (tmp_path / "runs").iterdir()
    assert metrics(again) == metrics(run)
    assert snapshot(run) == before


def test_other_labels_method_and_k_are_used_and_the_run_keeps_its_files(run):
    before = snapshot(run)
    mldr("test", "--ckpt_path", "last", "--out", run, "--labels", "trees,sea")
    mldr("test", "--ckpt_path", "last", "--out", run, "--inference.method", "exdap")
    mldr("test", "--ckpt_path", "last", "--out", run, "--inference.k", 2)
    assert before.items() <= snapshot(run).items()
    assert table(run / "test-1/predictions.csv")[2] == ["trees", "sea"]
    assert table(run / "test-2/predictions.csv")[3].min() < 0  # TraMP's scores never are
    assert metrics(run / "test-3")["tramp"] != metrics(run)["tramp"]
    assert metrics(run / "test-3")["dmp"] == metrics(run)["dmp"]


def test_training_needs_no_target_and_testing_no_auxiliary_set(tiny, trained, tmp_path):
    data, run = shutil.copytree(tiny.parent / "data", tmp_path / "data"), tmp_path / "run"
    (data / "new").rename(tmp_path / "aside")
    mldr("fit", "--config", tiny, "--data-dir", data, "--out", run)
    config = (run / "config.yaml").read_bytes()
    (tmp_path / "aside").rename(data / "new")
    shutil.rmtree(data / "old")
    mldr("test", "--ckpt_path", "last", "--out", run)
    assert metrics(run) == metrics(trained)
    assert (run / "config.yaml").read_bytes() == config


def test_predict_labels_a_plain_folder_as_test_does(run, tiny, tmp_path):
    target = ("--data.target", tiny.parent / "data/new", "--labels", ",".join(NEW))
    out = tmp_path / "out"
    mldr("predict", "--ckpt_path", run, *target, "--out", out, "--report", out / "page.html")
    assert_same_table(out / "predictions.csv", run / "predictions.csv")
    assert not (out / "metrics.json").exists()
    assert "buildings" in (out / "page.html").read_text("utf-8")


def test_labels_that_look_like_other_types_stay_text(run, tmp_path):
    mldr("predict", "--ckpt_path", run, "--labels", "no,1999", "--out", tmp_path / "a")
    mldr("predict", "--ckpt_path", run, "--labels", "1999", "--out", tmp_path / "b")
    assert table(tmp_path / "a/predictions.csv")[2] == ["no", "1999"]
    assert table(tmp_path / "b/predictions.csv")[2] == ["1999"]


@pytest.mark.parametrize("labels", ["sea", "sea,trees"])
@pytest.mark.parametrize("literal", ["false", "true"])
def test_one_image_gets_a_finite_answer(run, tmp_path, labels, literal):
    target = ("--data.target", write_landscapes(tmp_path / "one", "target", 1), "--labels", labels)
    mldr(
        "test", "--ckpt_path", run, *target, "--inference.literal", literal, "--out", tmp_path / "o"
    )
    _, sets, _, scores = table(tmp_path / "o/predictions.csv")
    assert sets[0] and np.isfinite(scores).all()


def test_a_broken_image_is_named_and_shifts_no_row(run, tiny, tmp_path, capsys):
    new = shutil.copytree(tiny.parent / "data/new", tmp_path / "new")
    (new / "00003b.png").write_bytes(b"half a file")
    with (new / "labels.csv").open("a") as file:
        file.write("00003b.png,1,1,1,1,1\n")
    command = ("test", "--ckpt_path", run, "--data.target", new / "labels.csv")
    mldr(*command, "--out", tmp_path / "out")
    assert "00003b.png" in capsys.readouterr().err
    assert metrics(tmp_path / "out") == metrics(run)
    strict = ("--data.extraction.strict", "true", "--out", tmp_path / "strict")
    assert "00003b.png" in refusal(capsys, *command, *strict)


def test_the_space_may_move_and_shrink_but_not_change(run, tmp_path, capsys):
    same = write_vectors(tmp_path / "same.txt", more=())
    mldr("test", "--ckpt_path", run, "--data.space", same, "--out", tmp_path / "a")
    assert metrics(tmp_path / "a") == metrics(run)
    other = ("--data.space", write_vectors(tmp_path / "other.txt", seed=1), "--out", tmp_path / "b")
    assert "trained onto the space" in refusal(capsys, "test", "--ckpt_path", run, *other)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--model.hidden", 99), "model.hidden = 16, not 99"),
        (("--data.target", "new"), "--labels"),
        (("--data.target", "new", "--labels", "sea"), "mldr predict"),
    ],
)
def test_what_a_checkpoint_cannot_do_is_refused(run, capsys, options, cause):
    assert cause in refusal(capsys, "test", "--ckpt_path", run, "--out", run, *options)


def test_a_missing_checkpoint_is_explained(tmp_path, capsys):
    assert "--ckpt_path" in refusal(capsys, "test")
    assert "--out" in refusal(capsys, "test", "--ckpt_path", "last")
    assert "no such checkpoint" in refusal(capsys, "test", "--ckpt_path", "last", "--out", tmp_path)
