"""What tagging needs of a model, and the stock CLIP-style one. Checkpoints are in `tag_trained`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor, nn

from mldr.datamodules.formats.label_list import Label
from mldr.features.trunk import AnyTrunk, DeferredTrunk
from mldr.inference.tagging.records import ImageFeatures, Vocabulary
from mldr.models import background, vision_language
from mldr.models.deferred import deferred_trunk
from mldr.models.label_terms import LabelTerms
from mldr.ops.blocks import blocks
from mldr.ops.large import large_tensor
from mldr.spaces.encoders import CacheDir
from mldr.utils.cache_rows import Rows
from mldr.utils.errors import MldrError
from mldr.utils.files import PathLike

if TYPE_CHECKING:
    from mldr.models.muldr import MulDR

Arrays = Mapping[str, Rows]  # one trunk's "features", and any "regions" and "areas"


@dataclass(frozen=True)
class Wording:
    """The labels as the user has put them, the parent of each kind, and the prompts."""

    labels: Sequence[Label]
    parents: Mapping[str, str]
    prompts: Sequence[str]

    @property
    def phrases(self) -> list[str]:
        return [phrase for label in self.labels for phrase in (label.name, *label.synonyms)]

    def vocabulary(
        self, vectors: Tensor, others: Tensor | None = None, gives_logits: bool = False
    ) -> Vocabulary:
        """With a vector for each phrase, and those of any background words."""
        names = [label.name for label in self.labels]
        index = [i for i, label in enumerate(self.labels) for _ in (label, *label.synonyms)]
        return Vocabulary(names, vectors, index, others, self.parents, gives_logits)


class TaggingModel(Protocol):
    """A model that gives images and labels their places in one space."""

    about: dict[str, str]  # how a saved tagger finds it again
    has_text_tower: bool

    @property
    def digest(self) -> str:
        """Of its weights, as a saved tagger holds it."""

    @property
    def width(self) -> int:
        """Of its trunk's features."""

    @property
    def module(self) -> "MulDR":
        """The model for a Trainer. It has the first of the `trunks`."""

    def own_labels(self) -> list[Label]:
        """The labels to tag with when none are given."""

    def trunks(self, names: Sequence[str]) -> list[AnyTrunk]:
        """The trunks whose features these labels need; none for ready-made features alone."""

    def vocabulary(self, wording: Wording, device: torch.device) -> Vocabulary:
        """The labels' vectors. A text tower runs on `device`."""

    def embed(
        self, names: Sequence[str], arrays: Sequence[Arrays], device: torch.device
    ) -> tuple[ImageFeatures, LabelTerms | None]:
        """What the tagger is given: the images, from each trunk's arrays, and the labels' terms."""


def open_model(
    name: PathLike | None,
    checkpoint: PathLike | None,
    space: PathLike | None,
    data_dir: PathLike | None,
    cache_dir: CacheDir,
) -> TaggingModel:
    """The checkpoint, if there is one, and then `name` is its class. Or else the model `name`."""
    if not checkpoint:
        return StockModel(str(name or vision_language.DEFAULT_MODEL), cache_dir)
    if name and "." not in str(name):
        raise MldrError("Give either --model or --ckpt_path, unless the model is a class.")
    from mldr.workflows.tag_trained import open_checkpoint

    return open_checkpoint(checkpoint, str(name) if name else None, space, data_dir, cache_dir)


def flag_for(path: PathLike) -> str | None:
    """The argument that takes this path, as far as its first bytes tell."""
    path = Path(path).expanduser()
    if not path.is_file():
        return "ckpt_path" if path.is_dir() else None
    with path.open("rb") as file:
        start = file.read(9)
    # torch saves a zip archive; safetensors starts with the length of some JSON.
    return "ckpt_path" if start[:4] == b"PK\x03\x04" else "tagger" if start[8:] == b"{" else None


class StockModel:
    """A CLIP-style model as it was published. Neither tower is loaded until it is needed."""

    has_text_tower = True

    def __init__(self, name: str, cache_dir: CacheDir) -> None:
        local = Path(name).expanduser()
        self.name = str(local.resolve()) if local.is_dir() else name
        self.about, self.cache_dir = {"model": self.name}, cache_dir

    @property
    def digest(self) -> str:
        return self._deferred[1]

    @property
    def width(self) -> int:
        return self._deferred[0].width

    @cached_property
    def module(self) -> "MulDR":
        from mldr.models.muldr import MulDR

        return MulDR(self._deferred[0].load(), head=nn.Identity())

    def own_labels(self) -> list[Label]:
        raise MldrError("Give either --labels or a saved --tagger, which has its own.")

    def trunks(self, names: Sequence[str]) -> list[AnyTrunk]:
        return [self._deferred[0]]

    def vocabulary(self, wording: Wording, device: torch.device) -> Vocabulary:
        phrases, cache = wording.phrases, self.cache_dir
        words = [*phrases, *background.WORDS]
        vectors = vision_language.prompt_vectors(self.name, words, cache, device)
        own = vectors[: len(phrases)]
        if wording.prompts:
            # Alone, a prompt's own words make every label fit every image of the domain.
            own = own + vision_language.prompt_vectors(
                self.name, phrases, cache, device, wording.prompts
            )
        return wording.vocabulary(own, vectors[len(phrases) :])

    def embed(
        self, names: Sequence[str], arrays: Sequence[Arrays], device: torch.device
    ) -> tuple[ImageFeatures, LabelTerms | None]:
        given = arrays[0]
        embeddings = map_rows(None, given["features"], device)
        return ImageFeatures(embeddings, given.get("regions"), given.get("areas")), None

    @cached_property
    def _deferred(self) -> tuple[DeferredTrunk, str]:
        return deferred_trunk(self.name, self.cache_dir)


@torch.no_grad()
def map_rows(head: Callable[[Tensor], Tensor] | None, rows: Rows, device: torch.device) -> Tensor:
    """Features, through the head if there is one, as one tensor that may lie in a file."""
    if head is None and isinstance(rows, Tensor):
        return rows.to(device)

    def mapped(block: slice) -> Tensor:
        some = rows[block].to(device)
        return some if head is None else head(some)

    if torch.compiler.is_exporting():
        return mapped(slice(None))
    first = mapped(slice(1))
    if rows.shape[0] == 1:
        return first
    whole = large_tensor((rows.shape[0], first.shape[1]), torch.float32, device)
    for block in blocks(whole, max(rows.shape[1], 1024), "Embedding"):
        whole[block] = mapped(block)
    return whole
