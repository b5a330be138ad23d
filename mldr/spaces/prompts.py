"""Label vectors from the text tower of a CLIP-style model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from mldr.errors import MldrError
from mldr.spaces.names import as_phrase
from mldr.spaces.phrase_cache import Encoder, encode_phrases

TEMPLATES = ("this is a photo of {}.", "a photo of a {}.", "{}")


def prompt_vectors(
    model: str,
    phrases: Sequence[str],
    cache_dir: Path | str | None = None,
    device: torch.device | str = "cpu",
) -> torch.Tensor:
    """Each phrase's mean embedding over the prompt templates: unit rows (phrases, dim), on the CPU.

    The tower runs on `device`, and only for phrases that the cache lacks.
    """
    texts = [as_phrase(phrase).lower() for phrase in phrases]
    identity = f"{model} {TEMPLATES}"
    load = partial(_load_tower, model, device)
    return torch.from_numpy(encode_phrases(texts, identity, load, cache_dir))


def _load_tower(model: str, device: torch.device | str) -> Encoder:
    from transformers import AutoConfig, AutoTokenizer

    config = AutoConfig.from_pretrained(model, trust_remote_code=False)
    tower, output = _text_model(model, config)
    tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    tower.to(device).eval()
    # SigLIP pools the last position, and was trained on text padded to full length, unmasked.
    siglip = config.model_type.startswith("siglip")

    @torch.inference_mode()
    def encode(phrases: list[str]) -> np.ndarray:
        tokens = tokenizer(
            [template.format(phrase) for phrase in phrases for template in TEMPLATES],
            padding="max_length" if siglip else True,
            truncation=True,
            max_length=min(config.text_config.max_position_embeddings, tokenizer.model_max_length),
            return_attention_mask=not siglip,
            return_tensors="pt",
        ).to(device)
        result = getattr(tower, "get_text_features", tower)(**tokens)
        embeddings = result if isinstance(result, torch.Tensor) else result[output]
        prompts = normalize(embeddings, dim=1).view(len(phrases), len(TEMPLATES), -1)
        return normalize(prompts.mean(dim=1), dim=1).cpu().numpy()

    return encode


def _text_model(model: str, config: Any) -> tuple[Any, str]:
    """The text tower alone where transformers offers it, and the name of its output."""
    import transformers

    if not (hasattr(config, "text_config") and hasattr(config, "vision_config")):
        raise MldrError(f"{model} has no text and image towers. Choose a CLIP-style model.")
    if config.model_type in ("siglip", "siglip2"):
        kind = getattr(transformers, f"{config.model_type.capitalize()}TextModel")
        return kind.from_pretrained(model, dtype=torch.float32), "pooler_output"
    if config.model_type == "clip":
        # Published CLIP models give the true width of the projection at the top level only.
        config.text_config.projection_dim = config.projection_dim
        tower = transformers.CLIPTextModelWithProjection.from_pretrained(
            model, config=config.text_config, dtype=torch.float32
        )
        return tower, "text_embeds"
    whole = transformers.AutoModel.from_pretrained(
        model, trust_remote_code=False, dtype=torch.float32
    )
    if not hasattr(whole, "get_text_features"):
        raise MldrError(f"{model} does not embed text. Choose a CLIP-style model.")
    return whole, "pooler_output"
