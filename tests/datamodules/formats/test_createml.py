import json

from mldr.datamodules.sources import Source
from tests.datamodules.formats.samples import PETS, images, refused, said
from tests.files import make

BOX = {"x": 5, "y": 5, "width": 2, "height": 2}


def record(stem, labels):
    boxes = [{"label": label, "coordinates": BOX} for label in labels]
    return {"image": f"{stem}.jpg", "annotations": boxes}


def test_a_folder_with_one_file_of_any_name(tmp_path):
    content = json.dumps([record(*pair) for pair in PETS.items()])
    assert said(tmp_path, images() | {"pets.json": content}) == PETS


def test_a_folder_with_a_file_for_each_image_as_labelimg_writes_it(tmp_path):
    expected = PETS | {"c": set()}
    files = {f"{stem}.json": json.dumps([record(stem, x)]) for stem, x in expected.items()}
    assert said(tmp_path, images() | files) == expected
    refused(r"b\.json is not a whole", tmp_path, {"b.json": files["b.json"][:-1]})


def test_an_images_own_file_names_no_part(tmp_path):
    files = {f"{stem}.json": json.dumps([record(stem, ["cat"])]) for stem in ("train1", "test1")}
    make(tmp_path, files | {"train1.jpg": "", "test1.jpg": ""})
    assert Source(tmp_path, tmp_path).read("train").ids == ["test1.jpg", "train1.jpg"]
