import json

from tests.datamodules.formats.samples import images, refused, said


def test_flags_are_labels(tmp_path):
    content = {"flags": {"__ignore__": False, "cat": True, "dog": False}, "shapes": []}
    files = {"a.json": json.dumps(content | {"imagePath": "..\\old\\name.jpg"})} | images()
    assert said(tmp_path, files) == {"a": {"cat"}}


def test_a_broken_file_among_many_is_named(tmp_path):
    content = json.dumps({"shapes": [{"label": "cat"}], "imagePath": "a.jpg"})
    refused(r"b\.json is not a whole", tmp_path, {"a.json": content, "b.json": content[:-1]})
