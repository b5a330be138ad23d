import io

from PIL import Image

from mldr.datamodules.formats.table import read_judgements
from mldr.datamodules.sources import Source, read_source
from tests.datamodules.formats.samples import PETS, images, said, voc
from tests.files import label_sets, make


def test_voc_has_twenty_classes_and_a_difficult_object_is_unknown(tmp_path):
    files = {"Annotations/a.xml": voc("dog", difficult=["dog", "cat"]), "Annotations/b.xml": voc()}
    files |= {"ImageSets/Main/val.txt": "b\n", "SegmentationClass/a.png": ""}
    folder = make(tmp_path / "VOC2007", files | images("JPEGImages/"))
    source = read_source(folder, tmp_path)
    assert len(source.names) == 20 and label_sets(source) == {"a.jpg": {"dog"}, "b.jpg": set()}
    assert (~source.known).sum() == 1 and not source.known[0, source.names.index("cat")]
    ids = ["JPEGImages/a.jpg", "SegmentationClass/a.png"]
    truth = read_judgements(folder, ids, ["dog", "cat", "bus", "sea"], folder)
    assert truth.tolist() == [[1, -1, 0, -1], [-1] * 4]
    assert read_source(folder / "ImageSets/Main/val.txt", tmp_path).ids == ["b.jpg"]
    assert len(read_source({"source": folder, "classes": False}, tmp_path)) == 4


def test_class_lists_add_cvats_tags(tmp_path):
    files = {"Annotations/a.xml": voc("cat"), "Annotations/b.xml": voc("dog")}
    lists = {"default": "a\nb\nc", "in_doors_default": "a  1\nb -1\nc  1", "cat_default": "a -1"}
    lists |= {"background_default": "a -1\nb -1"}
    files |= {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    expected = {"a": {"cat", "in_doors"}, "b": {"dog"}, "c": {"in_doors"}}
    assert said(tmp_path, files | images("JPEGImages/")) == expected
    assert read_source(tmp_path, tmp_path).names == ["cat", "dog", "in_doors"]


def test_cvats_masks_add_its_polygons(tmp_path):
    mask = Image.new("RGB", (4, 4))
    mask.putpixel((1, 1), (9, 8, 7))
    mask.save(content := io.BytesIO(), "PNG")
    files = {"labelmap.txt": "# label:color_rgb\nbackground:0,0,0::\ncat:1,1,1::\ndog:9,8,7::"}
    files |= {"SegmentationClass/b.png": content.getvalue(), "Annotations/a.xml": voc("cat")}
    files |= {"ImageSets/Main/default.txt": "a\nb\nc"} | images("JPEGImages/")
    assert said(tmp_path / "whole", files) == PETS | {"c": set()}
    files["Annotations/a.xml"] = voc("cat").replace("stale", "a")
    files = {name.replace("JPEGImages", "../photos"): text for name, text in files.items()}
    assert said(tmp_path / "bare", files, images=tmp_path / "photos") == PETS | {"c": set()}


def test_labelmes_deleted_objects_are_gone(tmp_path):
    def marked(**deleted):
        objects = "".join(
            f"<object><name>{name}</name><deleted>{flag}</deleted><verified>0</verified></object>"
            for name, flag in deleted.items()
        )
        return f"<annotation>{objects}</annotation>"

    files = {"a.xml": marked(cat=0, dog=1), "b.xml": marked(dog=0)}
    assert said(tmp_path, files | images()) == PETS


def test_the_xml_may_lie_in_labels_beside_images(tmp_path):
    files = {"labels/a.xml": voc("cat"), "labels/b.xml": voc("dog")} | images("images/")
    assert said(tmp_path, files) == PETS


def test_namesakes_in_subfolders_keep_their_own_labels(tmp_path):
    files = {"Annotations/x/1.xml": voc("cat"), "Annotations/y/1.xml": voc("dog")}
    make(tmp_path, files | {"JPEGImages/x/1.jpg": "", "JPEGImages/y/1.jpg": ""})
    assert label_sets(read_source(tmp_path, tmp_path)) == {"x/1.jpg": {"cat"}, "y/1.jpg": {"dog"}}


def test_a_listed_image_with_no_file_is_left_out_and_named(tmp_path, caplog):
    files = {"Annotations/a.xml": voc("cat"), "ImageSets/Main/train.txt": "a\nb"}
    files |= {"ImageSets/Main/test.txt": "c"} | images("JPEGImages/")
    assert said(tmp_path, files) == {"a": {"cat"}}
    assert "left out, being not judged: b.jpg, c.jpg" in caplog.text
    assert Source(tmp_path, tmp_path).parts == ["train"]  # nothing could be tested on the other
