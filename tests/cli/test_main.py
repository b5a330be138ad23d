import io
import subprocess
import sys

import pytest
import yaml

from mldr.cli import COMMANDS
from mldr.cli.experiment_parser import parse_experiment
from mldr.datamodules.splits import label_names
from tests.helpers import ROOT, mldr, refusal


@pytest.mark.parametrize(
    "command", [[], ["tag"], ["evaluate"], ["audit"], ["vectors"], ["cache"]], ids=str
)
def test_help_imports_no_heavy_library(command):
    called = [sys.executable, "-X", "importtime", ROOT / "train.py", *command, "--help"]
    done = subprocess.run(called, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mldr.cli" in imported and "usage: mldr" in done.stdout
    assert not imported & {"torch", "gensim", "sklearn", "transformers", "matplotlib"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        mldr(command, "--help")
    printed = " ".join(capsys.readouterr().out.split())
    assert stop.value.code == 0 and f"mldr {command}" in printed
    assert not any(noise in printed for noise in ("(type:", ", type:", "default: null", "stdin"))


def test_an_unknown_command_lists_the_known_ones(capsys):
    assert "multiview" in refusal(capsys, "tagg")


def test_later_configs_and_then_flags_win_and_the_printed_config_is_a_config(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("model: {hidden: 7, dropout: 0.2}\n")
    args = [
        "--model.dropout=0.1",
        "--config",
        "natural-scene",
        "--config",
        str(tmp_path / "mine.yaml"),
    ]
    config = parse_experiment("run", args)[0].config
    assert (config["model"]["hidden"], config["model"]["dropout"]) == (7, 0.1)
    assert config["data"]["target"] == "natural-scene"

    with pytest.raises(SystemExit):
        mldr("run", *args, "--print_config")
    (tmp_path / "printed.yaml").write_text(printed := capsys.readouterr().out)
    assert yaml.safe_load(printed)["format"] == 1
    assert parse_experiment("run", ["--config", str(tmp_path / "printed.yaml")])[0].config == config


def test_the_demo_runs_unless_other_data_is_named():
    assert parse_experiment("run", ["--trainer.max_epochs", "1"])[0].name == "demo"
    own = parse_experiment("run", ["--data.auxiliary", "scene"])[0]
    assert own.name == "run" and own.config["data"]["space"] == "glove"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: {hiden: 7}", "hiden"),
        ("inference:\n  method: null\n", "inference.method has no value"),
        ("data: {words: {sea: }}", "data.words"),
    ],
)
def test_a_mistake_in_a_config_names_the_file(tmp_path, capsys, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    message = refusal(capsys, "run", "--config", tmp_path / "mine.yaml")
    assert "mine.yaml" in message and cause in message


@pytest.mark.parametrize("text", ["trainer:\n  # max_epochs: 3\n", "trainer:\n  max_epochs:\n"])
def test_what_a_config_leaves_blank_keeps_its_default(tmp_path, text):
    (tmp_path / "a.yaml").write_text(f"{text}model:\ndata:\n  auxiliary: scene\n")
    config = parse_experiment("run", ["--config", str(tmp_path / "a.yaml")])[0].config
    assert config["trainer"]["max_epochs"] == 10


def test_a_list_of_labels_is_settled_on_the_command_line(tmp_path):
    (tmp_path / "a.csv").write_text("en,fr\nsea,mer\nsun,soleil\n")
    flags = ["--labels", f"{{source: {tmp_path / 'a.csv'}, label_column: fr}}"]
    given = parse_experiment("run", flags)[0].config["data"]["labels"]
    assert label_names(given) == ["mer", "soleil"]


def test_any_label_prints_where_redirected_output_has_a_code_page(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr("mldr.cli.cache.main", lambda *_: print("海 \udcff", end="", flush=True))
    mldr("cache")
    assert stream.buffer.getvalue().decode() == r"海 \udcff"


@pytest.mark.parametrize(
    "text",
    [
        "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 8 GiB",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "MPS backend out of memory (MPS allocated: 9 GB)",
    ],
)
def test_a_full_gpu_gets_a_clear_error(text, monkeypatch, capsys):
    import torch

    def fail(*_):
        raise torch.OutOfMemoryError(text)

    monkeypatch.setattr("mldr.cli.cache.main", fail)
    message = refusal(capsys, "cache")
    assert "the GPU is out of memory" in message and "batch size" in message
