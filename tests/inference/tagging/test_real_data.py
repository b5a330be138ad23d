"""The published figures, as floors."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import review, training
from benchmarks.judged_curve import curve_table
from benchmarks.tagging import hard_cases, muldr_tasks
from benchmarks.tagging_data import EIGHT_SETS, language_task, micro_f1
from mldr.metrics import evaluate


@pytest.fixture(scope="module")
def tasks(real_data, request, tmp_path_factory):
    cache = getattr(request.config, "cache", None)
    folder = cache.mkdir("mldr") if cache else tmp_path_factory.mktemp("phrases")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLDR_CACHE", os.environ.get("MLDR_TEST_CACHE", str(folder)))
        return {source: language_task(source, real_data) for source in EIGHT_SETS}


@pytest.mark.parametrize(
    ("source", "f1", "mean_ap"), [("natural-scene", 0.87, 0.95), ("coco", 0.74, 0.76)]
)
def test_the_full_sets(tasks, source, f1, mean_ap):
    task = tasks[source]
    tags = task.fit()[1]
    found = evaluate(tags.labels, tags.scores, task.truth, task.vocabulary.names)
    assert found["micro_f1"] >= f1
    assert found["map"] >= mean_ap
    assert found["micro_f1"] > micro_f1(task.tag(alone=True), task.truth)


def test_each_of_the_papers_steps_gains_over_the_eight_sets(tasks):
    found = []
    for task in tasks.values():
        task = task.labels((task.truth.sum(0) >= 10).nonzero()[:, 0].tolist())
        runs = map(task.inputs().predict, ("exdap", "dmp", "tramp"))
        found.append([micro_f1(run.labels, task.truth) for run in runs])
    own, dmp, tramp = np.mean(found, axis=0)
    assert own < 0.725 <= dmp < 0.730 <= tramp


def test_transduction_is_safe_on_small_and_skewed_folders(tasks):
    for name, parts in hard_cases(tasks["natural-scene"].rows(slice(1, None, 4))):
        changes = [
            micro_f1(part.tag(), part.truth) - micro_f1(part.tag(alone=True), part.truth)
            for part in parts
        ]
        assert np.mean(changes) >= -0.02, name


def test_absent_labels_tag_next_to_nothing(tasks):
    coco = tasks["coco"]
    indoors = [coco.vocabulary.names.index(name) for name in ("pizza", "laptop", "toilet", "cup")]
    task = replace(tasks["natural-scene"], vocabulary=coco.labels(indoors).vocabulary)
    assert task.tag().any(1).float().mean() <= 0.02


@pytest.mark.parametrize(
    ("source", "least"), [("aquarium", 0.84), ("clothing", 0.64), ("corel", 0.57), ("safety", 0.9)]
)
def test_twenty_images_of_its_choice_teach_it_and_it_knows_how_well(tasks, source, least):
    task, before, asked, _ = next(review.draws(tasks[source], 1))
    f1, _, after = review.judge(task, before, asked[:20], task.truth.to(torch.int8))
    assert f1 >= least and -0.15 <= after.quality.f1 - f1 <= 0.05


def test_muldr_in_feature_space_over_five_seeds(real_data):
    tasks = list(muldr_tasks(real_data, False, "vectors/glove-100d.txt.gz", seeds=5))
    runs, truth = [task.tag() for task in tasks], tasks[0].truth
    assert np.mean([micro_f1(labels, truth) for labels in runs]) >= 0.56
    assert np.mean([(labels != truth).float().mean() for labels in runs]) <= 0.22


def test_twenty_examples_teach_it_more_than_they_teach_a_linear_probe(tasks):
    f1 = curve_table(tasks["aquarium"].rows(slice(None, None, 2)))
    assert f1["mldr, 20"] > f1["probe, 20"] + 0.05


@pytest.mark.thorough
def test_the_benchmark_of_training_memory_runs(tasks, tmp_path, capsys):
    training.memory(tmp_path, images=2_500, labels=5)
    assert "GB at the peak" in capsys.readouterr().out
