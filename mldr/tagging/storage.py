"""The file of a saved tagger."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from mldr.files import atomic
from mldr.tagging.records import Choice, Vocabulary
from mldr.tagging.tagger import Tagger


def save_tagger(path: Path, tagger: Tagger, about: dict[str, Any]) -> None:
    """Write a tagger."""
    words = tagger.vocabulary
    parts = {"vectors": words.vectors, "owners": words.owners, "background": words.background}
    tensors = {key: torch.as_tensor(part) for key, part in parts.items() if part is not None}
    header = {"names": list(words.names), "choice": asdict(tagger.choice), "about": about}
    with atomic(path) as temporary:
        save_file(tensors, temporary, {"mldr": json.dumps(header)})


def load_tagger(path: Path) -> tuple[Tagger, dict[str, Any]]:
    """Read a tagger."""
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["mldr"])
        words = Vocabulary(header["names"], **file.get_tensors())
    return Tagger(words, Choice(**header["choice"])), header["about"]
