import json

from tests.datamodules.formats.samples import RIGHT, SAMPLES, images, refused, said


def test_a_confidence_needs_a_threshold(tmp_path):
    found = {"a": [{"label": "cat", "confidence": 0.02}, {"label": "dog", "confidence": 0.9}]}
    files = {"labels.json": json.dumps({"classes": None, "labels": found})} | images("data/")
    refused("0.02 is neither yes nor no.*--min-confidence", tmp_path, files)
    assert said(tmp_path, files, min_confidence=0.5) == {"a": {"dog"}}


def test_of_a_data_sets_fields_the_ground_truth_is_read_unless_another_is_named(tmp_path):
    samples = [each | {"guess": {"_cls": "Classification", "label": "cat"}} for each in SAMPLES]
    files = {"samples.json": json.dumps({"samples": samples})} | images("data/")
    assert said(tmp_path, files) == RIGHT
    assert said(tmp_path, files, label_column="guess") == {name: {"cat"} for name in "abc"}


def test_an_image_with_null_for_its_labels_is_left_out_and_named(tmp_path, caplog):
    content = json.dumps({"classes": None, "labels": {"a": ["cat"], "b": [], "c": None}})
    assert said(tmp_path, {"labels.json": content} | images("data/")) == {"a": {"cat"}, "b": set()}
    assert "left out, being not judged: data/c.jpg" in caplog.text
