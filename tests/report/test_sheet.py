import numpy as np

from mldr.report.sheet import contact_sheet
from tests.report.helpers import HOSTILE_FILES, make_photos


def test_images_fill_a_grid_above_their_captions(tmp_path):
    make_photos(tmp_path, ["a.png", "b.png"])
    paths = [tmp_path / name for name in ("a.png", "missing.png", "b.png")]
    sheet = np.asarray(contact_sheet(paths, [["sea"], [], ["sun"]], columns=2))
    height, width, _ = sheet.shape
    assert sheet[height // 4, width // 4].tolist() == [255, 0, 0]
    assert sheet[height // 4, 3 * width // 4].tolist() == [238, 240, 242]
    assert sheet[3 * height // 4, width // 4].tolist() == [235, 50, 0]
    captions = sheet[208:224]
    assert captions[:, : width // 2].min() < 100
    assert captions[:, width // 2 :].min() == 255


def test_long_and_odd_captions_stay_under_their_image(tmp_path):
    captions = [["word " * 100, "x" * 500, *HOSTILE_FILES], []]
    sheet = np.asarray(contact_sheet([tmp_path / "a.png"] * 2, captions))
    assert sheet[208:, :268].min() < 100
    assert sheet[208:, 270:].min() == 255
    assert len(sheet) < 500
