"""A CLIP-style model: its image tower as a trunk, and its text tower for label vectors."""

import json
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mldr.features.cpu import tune_transformer
from mldr.features.preprocessing import Preprocessing
from mldr.features.regions import find_regions
from mldr.features.trunk import Trunk, weights_digest
from mldr.models.adapters import adapted_layers, merge_adapters
from mldr.models.background import WORDS
from mldr.models.shipped import shipped_vectors
from mldr.spaces.encoders import CacheDir, Encoder, encode_phrases
from mldr.spaces.names import as_phrase, chosen_words
from mldr.utils.cache import raw_bytes
from mldr.utils.devices import full_precision
from mldr.utils.errors import MldrError
from mldr.utils.hub import (
    fetching,
    load_config,
    load_network,
    load_tokenizer,
    model_revision,
    model_settings,
    quiet_transformers,
)

DEFAULT_MODEL = "google/siglip2-base-patch16-224"
TEMPLATES = ("this is a photo of {}.", "a photo of a {}.", "{}")

_PILLOW_BILINEAR = 2
# Settings that change the output and cannot be told from the weights.
_ARCHITECTURE = ("num_attention_heads", "hidden_act", "layer_norm_eps")


def load_language_trunk(name: str = DEFAULT_MODEL) -> Trunk:
    """Load the image tower of a CLIP-style model on Hugging Face or in a folder.

    Its "features" are the whole image's embedding; SigLIP also gives the regions.
    """
    kind, tower = _load_tower(name, "image")
    config, processor = tower.config, model_settings(name, "preprocessor_config.json")
    flexible = kind == "siglip2"
    with fetching(name):
        preprocessing = Preprocessing(
            math.isqrt(config.num_patches) * config.patch_size if flexible else config.image_size,
            processor["image_mean"],
            processor["image_std"],
            "bilinear" if processor.get("resample") == _PILLOW_BILINEAR else "bicubic",
        )
    settings = json.dumps({key: getattr(config, key) for key in _ARCHITECTURE}, sort_keys=True)
    width = config.hidden_size if kind.startswith("siglip") else config.projection_dim
    trunk = TOWERS[kind].trunk(name, f"{kind} {settings}", tower, preprocessing, width)
    trunk.revision = model_revision(name)
    return trunk


def prompt_vectors(
    model: str,
    phrases: Sequence[str],
    cache_dir: CacheDir = None,
    device: torch.device | str = "cpu",
    templates: Sequence[str] = TEMPLATES,
) -> Tensor:
    """Each phrase's mean embedding over the prompt templates: unit rows (phrases, dim), on the CPU.

    The tower runs on `device`, and only for phrases that are neither cached nor shipped.
    """
    texts = [as_phrase(phrase).lower() for phrase in phrases]
    load = partial(_text_encoder, model, device, templates)
    method = "|".join(templates)
    shipped = partial(shipped_vectors, model, method)
    return encode_phrases(texts, model, method, load, cache_dir, shipped)


def is_vision_language(name: object) -> bool:
    """Whether a trunk's name is that of a CLIP-style model, and not of one of timm's."""
    if not isinstance(name, str) or name.startswith(("timm/", "hf-hub:", "hf_hub:", "local-dir:")):
        return False
    hosted = "/" in name or Path(name).expanduser().is_dir()
    return hosted and model_settings(name).get("model_type") in TOWERS


@dataclass
class TextSpace:
    """The text tower of the model `name`, as a space."""

    name: str
    cache_dir: CacheDir = None
    device: torch.device | str = "cpu"
    templates: Sequence[str] = TEMPLATES

    @property
    def dim(self) -> int:
        return self.vectors(WORDS[:1]).shape[1]

    def vectors(self, names: Sequence[str], words: Mapping[str, str] | None = None) -> np.ndarray:
        phrases = chosen_words(names, words)
        vectors = prompt_vectors(self.name, phrases, self.cache_dir, self.device, self.templates)
        return vectors.numpy()

    def encode(
        self, names: Sequence[str], words: Mapping[str, str], beside: Sequence[str] = ()
    ) -> Tensor:
        """The vectors of labels, and then of words that are none, from one load of the tower."""
        return torch.from_numpy(self.vectors([*chosen_words(names, words), *beside]))


class LanguageTrunk(Trunk):
    """An image tower, whose features lie in the text's space."""

    pretrained: Mapping[str, int] = {}  # the checksums before any training
    revision: str | None = None  # the commit that was downloaded; None for a folder
    usual_precision = "auto"

    def checksums(self) -> dict[str, int]:
        """Of each tensor that is no adapter's, under its name without adapters."""
        adapters = tuple(f"network.{name}." for name in adapted_layers(self.network))
        return {
            name.replace(".base_layer.", "."): zlib.crc32(raw_bytes(weight))
            for name, weight in self.state_dict().items()
            if ".base_layer." in name or not name.startswith(adapters)
        }

    def views(self, pixels: Tensor) -> dict[str, Tensor]:
        """As `extract_features`, for training."""
        return {"features": self(pixels)}

    def tune_for_cpu(self, dtype: torch.dtype) -> None:
        merge_adapters(self.network)
        tune_transformer(self.network, dtype)

    def stages(self) -> list[list[nn.Parameter]]:
        """The patches' embedding, then each block; the last has the pooling after it."""
        stages: list[list[nn.Parameter]] = [[]]
        for name, parameter in self.network.named_parameters():
            block = re.search(r"\.layers\.(\d+)\.", name)
            if block and int(block[1]) + 1 == len(stages):
                stages.append([])
            stages[-1].append(parameter)
        return stages


class ClipTrunk(LanguageTrunk):
    """Whole-image embeddings only: CLIP's patches do not lie in the text's space."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixel_values=self.standardise(pixels)).image_embeds


class SiglipTrunk(LanguageTrunk):
    """Whole-image embeddings, and regions. Both come from the pooling head's values."""

    def __init__(self, name: str, architecture: str, network: Any, *rest: Any, **more: Any) -> None:
        # Without the wrapper of transformers 4, the weights have one name in every version.
        network = getattr(network, "vision_model", network)
        network.use_head = False  # `_pool` does its work
        super().__init__(name, architecture, network, *rest, **more)

    @property
    def legacy_digest(self) -> str:
        return weights_digest(self.network, legacy_prefix="")

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self._encode(self.standardise(pixels))
        return self._pool(tokens, self._values(tokens))

    def extract_features(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.views(pixels, quantise=True)

    def views(self, pixels: Tensor, quantise: bool = False) -> dict[str, Tensor]:
        tokens = self._encode(self.standardise(pixels))
        values = self._values(tokens)
        # Each patch is pooled alone: on one token, attention is the value and output projections.
        whole, patches = self._pool(tokens, values), self._project(values)
        with torch.autocast(pixels.device.type, enabled=False):
            return {"features": whole.float(), **find_regions(patches, quantise)}

    @property
    def _head(self) -> Any:
        return self.network.head

    def _values(self, tokens: Tensor) -> Tensor:
        attention = self._head.attention
        weight, bias = attention.in_proj_weight.chunk(3)[2], attention.in_proj_bias.chunk(3)[2]
        return functional.linear(tokens, weight, bias)

    def _pool(self, tokens: Tensor, values: Tensor) -> Tensor:
        """The head's one query goes back through the keys' weights, so no key is computed."""
        attention = self._head.attention
        shape = attention.num_heads, attention.head_dim
        to_query, to_key, _ = attention.in_proj_weight.chunk(3)
        query = functional.linear(self._head.probe[0], to_query, attention.in_proj_bias.chunk(3)[0])
        probes = (query.view(*shape, 1).float() * to_key.unflatten(0, shape)).sum(1)
        shares = (tokens.float() @ probes.T / attention.head_dim**0.5).softmax(1)
        pooled = (shares[..., None] * values.unflatten(-1, shape)).sum(1)
        return self._project(pooled.flatten(1).to(values.dtype))

    def _project(self, values: Tensor) -> Tensor:
        pooled = self._head.attention.out_proj(values)
        return pooled + self._head.mlp(self._head.layernorm(pooled))

    def _encode(self, images: Tensor) -> Tensor:
        return self.network(pixel_values=images).last_hidden_state


class NaFlexTrunk(SiglipTrunk):
    """SigLIP 2 for any shape of image, which takes its input cut into patches."""

    def _encode(self, images: Tensor) -> Tensor:
        network: Any = self.network
        patch = network.config.patch_size
        grid = images.unfold(2, patch, patch).unfold(3, patch, patch).permute(0, 2, 3, 4, 5, 1)
        patches = grid.flatten(3).flatten(1, 2)
        mask = torch.ones(patches.shape[:2], dtype=torch.long, device=images.device)
        shapes = torch.full((images.shape[0], 2), grid.shape[1])
        return network(patches, mask, shapes).last_hidden_state


class Towers(NamedTuple):
    """The classes in transformers that hold each tower alone, and the trunk round the first."""

    image: str
    text: str
    trunk: type[LanguageTrunk]


# By model type. SigLIP 2 at a fixed size has the type "siglip".
TOWERS = {
    "siglip": Towers("SiglipVisionModel", "SiglipTextModel", SiglipTrunk),
    "siglip2": Towers("Siglip2VisionModel", "Siglip2TextModel", NaFlexTrunk),
    "clip": Towers("CLIPVisionModelWithProjection", "CLIPTextModelWithProjection", ClipTrunk),
    "metaclip_2": Towers(
        "MetaClip2VisionModelWithProjection", "MetaClip2TextModelWithProjection", ClipTrunk
    ),
}


def model_type(model: str) -> str:
    """A CLIP-style model's type. Any other model is refused."""
    settings = model_settings(model)
    if (kind := str(settings.get("model_type"))) in TOWERS:
        return kind
    choose = f"Choose a model of one of the types {', '.join(TOWERS)}, such as {DEFAULT_MODEL}"
    if "model_type" not in settings and "architecture" in settings:  # timm's config
        raise MldrError(
            f"The model {model} has no text tower, so it cannot read the labels. {choose}; or "
            "train it with `mldr fit --model.trunk`, and give that run as --ckpt_path."
        )
    raise MldrError(f"The model {model} has the type {kind!r}. {choose}.")


def _load_tower(model: str, side: Literal["image", "text"]) -> tuple[str, Any]:
    """The model's type, and one of its towers."""
    kind = model_type(model)
    import transformers

    with fetching(model), quiet_transformers():
        whole = load_config(model)
        config = whole.text_config if side == "text" else whole.vision_config
        if hasattr(whole, "projection_dim"):  # the tower's own copy is often a stale default
            config.projection_dim = whole.projection_dim
        return kind, load_network(getattr(transformers, getattr(TOWERS[kind], side)), model, config)


def _text_encoder(model: str, device: torch.device | str, templates: Sequence[str]) -> Encoder:
    kind, tower = _load_tower(model, "text")
    with fetching(model), quiet_transformers():
        tokenizer = load_tokenizer(model)
    if tower.to(device).device.type == "cpu":
        tune_transformer(tower)
    # SigLIP pools the last position, and was trained on text padded to full length, unmasked.
    siglip = kind.startswith("siglip")

    @torch.no_grad()
    @full_precision()
    def encode(phrases: list[str]) -> Tensor:
        tokens = tokenizer(
            [template.replace("{}", phrase) for phrase in phrases for template in templates],
            padding="max_length" if siglip else True,
            padding_side="right",
            truncation=True,
            max_length=tower.config.max_position_embeddings,
            return_attention_mask=not siglip,
            return_token_type_ids=False,
            return_tensors="pt",
        )
        output = tower(**tokens.to(device))
        prompts = functional.normalize(output.pooler_output if siglip else output.text_embeds)
        return functional.normalize(prompts.view(len(phrases), len(templates), -1).mean(dim=1))

    return encode
