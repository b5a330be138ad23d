import fsspec
import pytest

from mldr.datamodules.formats.class_folders import read_classes
from mldr.datamodules.sources import read_source
from tests.datamodules.formats.samples import PETS, refused, said
from tests.files import label_sets, make

BY_YEAR = {"2019/a.jpg": "", "2020/b.jpg": ""}


@pytest.mark.parametrize("parts", [("", ""), ("train/", "Test/"), ("val2017/", "val2017/")])
def test_class_folders(parts, tmp_path):
    expected = {f"{parts[0]}cat/1.jpg": {"cat"}, f"{parts[1]}sea lion/old/1.jpg": {"sea lion"}}
    assert label_sets(read_classes(make(tmp_path, list(expected)))) == expected
    assert read_classes(tmp_path, classes=False).labels is None


@pytest.mark.parametrize(
    "files", [["a/1.jpg"], ["a/1.jpg", "b/1.jpg", "1.jpg"], ["train/1.jpg", "test/1.jpg"]]
)
def test_other_folders_have_labels_only_on_request(files, tmp_path):
    assert read_classes(make(tmp_path, files)).labels is None
    expected = {name: {name.partition("/")[0]} for name in files if "/" in name}
    assert label_sets(read_classes(tmp_path, classes=True)) == expected


def test_a_metadata_table_gives_the_labels(tmp_path):
    table = "file_name,labels\n2019/a.jpg,cat\n2020/b.jpg,dog\n"
    assert said(tmp_path, BY_YEAR | {"metadata.csv": table}) == PETS
    assert said(tmp_path, {}, classes=True) == {"a": {"2019"}, "b": {"2020"}}


def test_captions_beside_the_images_are_refused_until_classes_is_given(tmp_path):
    refused(
        r"2019/a\.txt may give the images other labels.*`classes`",
        tmp_path,
        BY_YEAR | {"2019/a.txt": "cat"},
    )


def test_files_that_say_nothing_or_the_same_are_passed_over(tmp_path):
    files = {"cat/a.jpg": "", "dog/b.jpg": "", "README.txt": "Cats, and dogs."}
    files |= {"train.txt": "cat/a.jpg\n", "index.csv": "path,label\ncat/a.jpg,cat\ndog/b.jpg,dog"}
    files |= {"cat/a.jpg.json": '{"title": "a.jpg"}', "tags.csv": "path,labels,score:x\na.jpg,x,1"}
    files |= {"sources.csv": "image,url,author\ncat/a.jpg,https://example.org/1,Ann"}
    assert said(tmp_path, files) == PETS


def test_the_folders_of_images_with_no_label_are_no_classes(tmp_path):
    files = dict.fromkeys(["cat/a.jpg", "dog/b.jpg", "no_label/c.jpg", "_unlabeled/d.jpg"], "")
    assert said(tmp_path, files) == PETS | {"c": set()}


def test_boxes_without_names_are_not_class_folders(tmp_path):
    files = {
        "train/images/a.jpg": "",
        "train/labels/a.txt": "0 .5 .5 .1 .1",
        "runs/x/curve.png": "",
    }
    refused("holds YOLO boxes.*no list of classes", tmp_path, files)


@pytest.mark.parametrize("remote", [False, True])
def test_an_image_in_several_class_folders_has_all_their_labels(tmp_path, remote):
    files = {"sea/a.jpg": "both", "sun/old/a.jpg": "both", "sun/b.jpg": "both"}
    files |= {"sea/1.jpg": "same size", "sun/1.jpg": "SAME SIZE", "sea/0.jpg": "", "sun/0.jpg": ""}
    files = {f"train/{name}": text for name, text in files.items()} | {"test/fog/a.jpg": "both"}
    source = make(tmp_path / "set", files)
    if remote:
        fsspec.filesystem("memory").put(f"{source}/", f"/{tmp_path.name}", recursive=True)
        source = f"memory://{tmp_path.name}"
    expected = {name: {name.split("/")[1]} for name in files}
    expected |= {name: {"sea", "sun"} for name in ("train/sea/a.jpg", "train/sun/old/a.jpg")}
    assert label_sets(read_source(source, tmp_path)) == expected
    # So a zero-shot run does not train on an image of an unseen label.
    assert "train/sea/a.jpg" not in read_source({"source": source, "without": "sun"}, tmp_path).ids


def test_a_link_into_another_class_folder_adds_its_label(tmp_path):
    make(tmp_path, {"sea/a.jpg": "one", "sun/b.jpg": "two"})
    (tmp_path / "sun/a.jpg").symlink_to("../sea/a.jpg")
    assert said(tmp_path, {}) == {"a": {"sea", "sun"}, "b": {"sun"}}
