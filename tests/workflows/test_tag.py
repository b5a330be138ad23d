import json
import shutil

import numpy as np
import pytest

import mldr as package
from mldr import MldrError
from mldr.datamodules import TableOptions
from mldr.models.vision_language import prompt_vectors
from mldr.report.results import Quality, Results
from mldr.report.summary import best_threshold, judging_notes
from tests.helpers import NEW, mldr, refusal, save_tagging_model, snapshot, table

LABELS = ",".join(NEW)


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return save_tagging_model(tmp_path_factory.mktemp("siglip"), "siglip")


@pytest.fixture
def photos(tiny, tmp_path):
    return shutil.copytree(tiny.parent / "data/new", tmp_path / "photos")


@pytest.fixture(params=["siglip", "clip", "checkpoint"])
def model(request, tmp_path):
    if request.param == "checkpoint":
        return {"ckpt_path": request.getfixturevalue("trained")}
    return {"model": save_tagging_model(tmp_path / "model", request.param)}


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def test_the_command_and_the_function_agree(photos, model, tmp_path):
    (photos / "00002b.jpg").write_text("not an image")
    mldr("tag", photos, "--labels", LABELS, *flags(model), "--out", tmp_path / "tags.csv")
    tagged = package.tag(photos, NEW, **model)
    paths, sets, names, scores = table(tmp_path / "tags.csv")
    assert [photos / path for path in paths] == tagged.paths and len(paths) == 21
    assert names == tagged.names == NEW
    assert sets == [";".join(np.array(NEW)[row]) for row in tagged.labels]
    np.testing.assert_allclose(scores, tagged.scores, atol=1e-5, equal_nan=False)
    assert list(tagged.skipped) == [photos / "00002b.jpg"]


def test_a_saved_tagger_tags_each_image_on_its_own(photos, model, tmp_path):
    saved = tmp_path / "my.tagger"
    package.tag(photos, NEW, save_tagger=saved, **model)
    before = saved.read_bytes()
    together = package.tag(photos, tagger=saved)
    for row in (0, 7):
        alone = package.tag(together.paths[row], tagger=saved)
        assert alone.names == NEW and alone.labels.tolist() == [together.labels[row].tolist()]
        np.testing.assert_allclose(alone.scores[0], together.scores[row], atol=1e-4)
    assert saved.read_bytes() == before


def test_a_saved_tagger_refuses_another_model(photos, trained, siglip, tmp_path):
    package.tag(photos, NEW, ckpt_path=trained, save_tagger=tmp_path / "t")
    with pytest.raises(MldrError, match="other weights"):
        package.tag(photos, tagger=tmp_path / "t", model=siglip)


def test_other_labels_do_not_touch_the_images_again(tiny, siglip, monkeypatch):
    from mldr.features import digests, pipeline

    monkeypatch.setattr(digests, "SETTLING_NS", 0)
    package.tag(tiny.parent / "data/new", ["sea"], model=siglip)
    monkeypatch.setattr(pipeline.Pipeline, "batches", lambda *_: pytest.fail("read the images"))
    tagged = package.tag(tiny.parent / "data/new", ["star|sun", "tree tops"], model=siglip)
    assert tagged.names == ["star", "tree tops"] and tagged.scores.shape == (21, 2)


def test_sets_can_be_ruled_out_and_leant(photos, trained, tmp_path):
    def given(*options):
        out = tmp_path / "tags.jsonl"
        mldr("tag", photos, "--labels", LABELS, "--ckpt_path", trained, *options, "--out", out)
        return [set(json.loads(line)["labels"]) for line in out.read_text().splitlines()]

    many = given("--lean", 1)
    pair = sorted(max(many, key=len))[:2]
    assert len(pair) == 2
    assert sum(map(len, given("--lean", -1))) < sum(map(len, many))
    assert max(map(len, given("--lean", 1, "--max-labels", 1))) == 1
    assert not any(tags >= set(pair) for tags in given("--lean", 1, "--exclusive", ",".join(pair)))


def test_without_transduction_the_other_images_do_not_matter(photos, siglip):
    together = package.tag(photos, NEW, model=siglip, transductive=False)
    alone = package.tag(together.paths[3], NEW, model=siglip, transductive=False)
    np.testing.assert_allclose(alone.scores[0], together.scores[3], atol=1e-5)


def test_examples_are_kept_past_a_broken_image_and_within_a_sample(photos, siglip, tmp_path):
    (photos / "00000b.png").touch()
    examples = tmp_path / "examples.csv"
    examples.write_text("path,sea,trees\n00004.png,1,0\n00019.png,0,1\n")
    for limit in (None, 3):
        tagged = package.tag(photos, ["sea", "trees"], model=siglip, examples=examples, limit=limit)
        rows = [tagged.paths.index(photos / name) for name in ("00004.png", "00019.png")]
        assert tagged.labels[rows].tolist() == [[True, False], [False, True]]
    assert 3 <= len(tagged.paths) <= 5


def test_the_truth_is_measured_and_changes_nothing(photos, trained, tmp_path, capsys):
    command = ("tag", photos, "--labels", LABELS, "--ckpt_path", trained)
    mldr(*command)
    printed = capsys.readouterr().out
    mldr(*command, "--truth", photos / "labels.csv", "--out", tmp_path / "tags.csv")
    assert (tmp_path / "tags.csv").read_text() == printed
    rows = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line]
    assert {"mldr", "plain", *NEW} <= set(rows)

    mldr(*command, "--truth", tmp_path / "tags.csv")
    (ours,) = (row for row in capsys.readouterr().out.splitlines() if row.startswith("mldr"))
    assert ours.split()[1:3] == ["0.000", "1.000"]


def test_the_best_threshold_is_a_threshold_or_a_top_k():
    truth = np.array([[1, 0], [0, 1], [1, -1]])
    by_threshold = np.array([[0.9, 0.1], [0.2, 0.8], [0.7, 0.95]])
    by_row = np.array([[0.2, 0.1], [0.8, 0.9], [0.5, 0.4]])
    assert best_threshold(by_threshold, truth).tolist() == [
        [True, False],
        [False, True],
        [True, True],
    ]
    assert best_threshold(by_row, truth).tolist() == [[True, False], [False, True], [True, False]]


def test_the_page_and_sidecars_are_written_but_not_in_a_dry_run(photos, trained, tmp_path):
    command = ("tag", photos, "--labels", LABELS, "--ckpt_path", trained, "--xmp")
    command += ("--report", photos / "page.html", "--out", photos / "tags.csv")
    before = snapshot(photos)
    mldr(*command, "--dry-run")
    assert snapshot(photos) == before
    mldr(*command)
    assert before.items() <= snapshot(photos).items()
    paths, sets, _, _ = table(photos / "tags.csv")
    assert {path.stem for path in photos.glob("*.xmp")} == {
        p for p, s in zip(paths, sets, strict=True) if s
    }
    assert "00020.png" in (photos / "page.html").read_text("utf-8")


def test_ready_made_features_go_round_the_loop_by_their_files(siglip, tmp_path, capsys):
    luck, dim = np.random.default_rng(0), prompt_vectors(str(siglip), ["sea"]).shape[1]
    files, path = [f"{row:02}.jpg" for row in range(40)], tmp_path / "set.npz"
    points = luck.normal(size=(40, 5, dim))
    np.savez(
        path, embeddings=points[:, 0], regions=points[:, 1:], areas=np.ones((40, 4)), files=files
    )
    first = package.tag(path, ["sea", "trees"], model=siglip, ask=20)
    rows = first.to_judge(20)
    assert first.quality is None and first.results.best_region is not None
    assert first.results.to_judge.tolist() == rows.tolist()

    examples = tmp_path / "examples.csv"
    lines = [f"{files[row]},{n % 2},{int(first.labels[row, 1])}" for n, row in enumerate(rows)]
    examples.write_text("\n".join(["path,sea,trees", *lines]))
    second = package.tag(path, ["sea", "trees"], model=siglip, examples=examples)
    assert second.labels[rows, 0].tolist() == [False, True] * 10
    assert second.results.labels_before.tolist() == first.labels.tolist()
    assert second.quality.judged == 20 and not {*second.to_judge(40)} & {*rows}

    page = ("--report", tmp_path / "page.html")
    mldr(*second.results.command[1:], "--examples", examples, "--ask", 2, *page)
    said = capsys.readouterr().err
    assert f"probably about {second.quality.f1:.2f}" in said
    assert "".join(f"  {files[row]}\n" for row in second.to_judge(2)) in said


def test_examples_may_lie_outside_the_folder_and_have_its_names(photos, siglip, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    shutil.move(photos / "00020.png", other / "00001.png")
    shutil.copy(photos / "00005.png", other / "copy.png")
    (other / "broken.png").touch()
    lines = ["00001.png,1,0", "copy.png,0,1", "broken.png,1,1", "00003.png,1,1"]
    (other / "examples.csv").write_text("\n".join(["path,sea,trees", *lines]))
    given = {"model": siglip, "save_tagger": tmp_path / "t", "examples": other / "examples.csv"}
    tagged = package.tag(photos, ["sea", "trees"], **given)
    assert tagged.paths == sorted(photos.glob("*.png")) and [*tagged.skipped] == [
        other / "broken.png"
    ]
    assert tagged.results.examples[[1, 3, 5]].tolist() == [[-1, -1], [1, 1], [0, 1]]
    assert len(tagged.to_judge(99)) == 18
    assert package.tag(other / "00001.png", tagger=tmp_path / "t").scores.tolist() == [[1, 0]]


def test_the_command_of_a_result_repeats_it(photos, siglip, tmp_path):
    out = tmp_path / "tags.csv"
    tagged = package.tag(
        *(photos, ["sea|tea", "rats, stars", "trees"]),
        **{"model": siglip, "out": out, "lean": -0.5, "exclusive": [["sea", "rats, stars"]]},
        **{"prompt": ["a {}", "{} at sea"], "hierarchy": {"site": ["sea"]}, "transductive": False},
    )
    written = out.read_text()
    out.unlink()
    mldr(*tagged.results.command[1:])
    assert out.read_text() == written


def test_every_prompt_counts_in_whatever_order(photos, siglip):
    lists = [], ["a {}"], ["a {}", "{} at sea"], ["{} at sea", "a {}"]
    none, one, two, turned = (
        package.tag(photos, NEW, model=siglip, prompt=x).scores for x in lists
    )
    assert not np.allclose(none, one) and not np.allclose(one, two) and np.allclose(two, turned)


def test_a_hierarchy_adds_the_parent_and_is_saved(photos, siglip, tmp_path):
    saved, out = tmp_path / "my.tagger", tmp_path / "tags.csv"
    options = ("--model", siglip, "--save-tagger", saved, "--out", out)
    mldr("tag", photos, "--labels", "sea,trees,star", "--hierarchy", "site: sea, trees", *options)
    _, _, names, scores = table(out)
    assert names == ["sea", "trees", "star", "site"]
    assert (np.array(scores)[:, 3:] >= np.array(scores)[:, :2]).all()
    assert package.tag(photos, tagger=saved).results.parents == {"sea": "site", "trees": "site"}


def test_the_notes_leave_out_labels_without_an_estimate():
    quality = Quality(0.8, np.array([0.9, np.nan, 0.4]), 20)
    found = Results(
        ["a"], ["sea", "moon", "sky"], np.ones((1, 3)), np.ones((1, 3)), quality=quality
    )
    rows = [line.split() for line in judging_notes(found).splitlines()]
    assert rows[-2:] == [["sky", "0.40"], ["sea", "0.90"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--truth labels.csv --out labels.csv", "is an input"),
        ("--save-tagger 00001.png", "is not a saved tagger"),
        ("--out 00001.png", ".csv or .jsonl"),
        ("--report notes.txt", ".html"),
        ("--out a.csv --save-tagger a.csv", "its own name"),
        ("--truth missing.csv", "missing.csv"),
        ("--exclusive sea,moon", "moon"),
        ("--lean 3", "lean"),
        ("--limit 0", "--limit"),
        ("--ask 0", "--ask"),
        ("--ask 3 --method dmp", "adapt"),
        ("--prompt wearing", "no place"),
        ("--prompt {}.", "no --prompt"),
        ("--dry-run", "--xmp"),
        ("--tagger labels.csv", "either"),
        ("--model any", "either"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_lost(
    photos, trained, monkeypatch, capsys, options, cause
):
    monkeypatch.chdir(photos)
    before = snapshot(photos)
    command = ("tag", ".", "--labels", LABELS, "--ckpt_path", trained, *options.split())
    assert cause in refusal(capsys, *command)
    assert snapshot(photos) == before


def test_table_options_reach_every_file(photos, siglip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "labels.txt": "été\nsea\n",
        "names.csv": "en,fr\nsummer,été\nsea,mer\n",
        "examples.csv": "old,new,mine,theirs\n00001.png,00004.png,été/sea,\n"
        "00002.png,00005.png,sea,été\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "cp850")
    options = TableOptions("new", "mine", "/", "cp850")
    tables = {"examples": "examples.csv", "truth": "examples.csv"}
    tagged = package.tag(photos, "labels.txt", model=siglip, table=options, **tables)
    assert tagged.names == ["été", "sea"]
    for cells in (tagged.results.examples, tagged.results.truth):
        assert cells[3:6].tolist() == [[-1, -1], [1, 1], [0, 1]]
    assert "--image-column new" in " ".join(tagged.results.command)

    chosen = ("--label-column", "fr", "--encoding", "cp850")
    mldr("tag", photos, "--labels", "names.csv", *chosen, "--model", siglip, "--out", "tags.csv")
    assert table(tmp_path / "tags.csv")[2] == ["été", "mer"]


def test_the_later_examples_win_cell_by_cell(photos, siglip, tmp_path):
    first, second, out = (tmp_path / name for name in ("a.csv", "b.csv", "tags.csv"))
    first.write_text("path,sea,trees\n00001.png,1,1\n00002.png,0,1\n")
    second.write_text("path,sea,trees\n00001.png,0,?\n00003.png,1,0\n")
    options = ("--labels", "sea,trees", "--model", siglip, "--out", out)
    mldr("tag", photos, *options, "--examples", first, "--examples", second)
    assert table(out)[3][1:4].tolist() == [[0, 1], [0, 1], [1, 0]]
