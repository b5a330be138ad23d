"""The image tower of a vision-language model, as a trunk that ends in the text's space."""

import json
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from mldr.errors import MldrError, some_of
from mldr.hub import fetching, model_settings, model_weights, quiet_transformers
from mldr.vision.preprocessing import Preprocessing
from mldr.vision.regions import find_regions
from mldr.vision.trunks import Trunk

DEFAULT_MODEL = "google/siglip2-base-patch16-224"

# The class in transformers that holds each model type's image tower alone. SigLIP 2 at a fixed
# size has the type "siglip".
_TOWERS = {
    "siglip": "SiglipVisionModel",
    "clip": "CLIPVisionModelWithProjection",
    "metaclip_2": "MetaClip2VisionModelWithProjection",
}
_PILLOW_BILINEAR = 2


def load_language_trunk(name: str = DEFAULT_MODEL) -> Trunk:
    """Load the image tower of a CLIP-style model on Hugging Face or in a folder.

    `describe` gives the whole-image embedding as "features", and for SigLIP also the regions.
    """
    config = model_settings(name)
    kind = config.get("model_type")
    if kind not in _TOWERS:
        raise MldrError(
            f"The model {name} has the type {kind!r}. Choose a model of one of the types "
            f"{', '.join(_TOWERS)}, such as {DEFAULT_MODEL}."
        )
    processor = model_settings(name, "preprocessor_config.json")
    folder = model_weights(name).parent

    import transformers

    with fetching(name):
        whole = transformers.AutoConfig.for_model(**config)
        vision = whole.vision_config
        if hasattr(whole, "projection_dim"):  # the tower's own copy is often a stale default
            vision.projection_dim = whole.projection_dim
        with quiet_transformers():
            tower, loading = getattr(transformers, _TOWERS[kind]).from_pretrained(
                folder,
                config=vision,
                dtype="float32",
                use_safetensors=True,
                output_loading_info=True,
            )
        preprocessing = Preprocessing(
            vision.image_size,
            processor["image_mean"],
            processor["image_std"],
            "bilinear" if processor.get("resample") == _PILLOW_BILINEAR else "bicubic",
        )
    if missing := sorted(loading["missing_keys"]):
        raise MldrError(
            f"The model {name} lacks weights for {some_of(missing, 2)}. "
            "Download it again, or choose another."
        )
    architecture = f"{kind} {json.dumps(_shape_of(vision), sort_keys=True)}"
    trunk = SiglipTrunk if kind == "siglip" else ClipTrunk
    return trunk(name, architecture, tower, preprocessing)


class ClipTrunk(Trunk):
    """Whole-image embeddings only: CLIP's patches do not lie in the text's space."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixel_values=self.standardise(pixels)).image_embeds


class SiglipTrunk(Trunk):
    """Whole-image embeddings, and regions."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixel_values=self.standardise(pixels)).pooler_output

    def describe(self, pixels: Tensor) -> dict[str, Tensor]:
        output = self.network(pixel_values=self.standardise(pixels))
        patches = self.embed_patches(output.last_hidden_state)
        return {"features": output.pooler_output.float(), **find_regions(patches)}

    def embed_patches(self, tokens: Tensor) -> Tensor:
        """What the pooling head would give for each of (images, patches, dim) on its own.

        With one token to attend to, attention is just the value and output projections.
        """
        head: Any = getattr(self.network, "vision_model", self.network).head
        attention: nn.MultiheadAttention = head.attention
        weight, bias = attention.in_proj_weight.chunk(3)[2], attention.in_proj_bias.chunk(3)[2]
        pooled = attention.out_proj(functional.linear(tokens, weight, bias))
        return pooled + head.mlp(head.layernorm(pooled))


def _shape_of(vision: Any) -> dict[str, Any]:
    """The settings that change the output and cannot be told from the weights."""
    names = ("num_attention_heads", "hidden_act", "layer_norm_eps")
    return {name: getattr(vision, name) for name in names}
