import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.extraction import extract_files
from mldr.features.regions import find_regions
from mldr.models.vision_language import load_language_trunk
from mldr.utils.errors import MldrError
from tests.features.helpers import save_language_model, write_pictures

PIXELS = torch.randint(256, (2, 3, 40, 40), generator=torch.Generator().manual_seed(0)).byte()
MEAN, STD = torch.tensor([[0.4, 0.5, 0.6], [0.3, 0.2, 0.25]]).view(2, 3, 1, 1)


@pytest.mark.parametrize("kind", ["clip", "metaclip_2", "siglip", "siglip2"])
def test_the_tower_alone_embeds_as_the_whole_model_does(tmp_path, kind):
    model = save_language_model(tmp_path, kind)
    inputs = {"pixel_values": (PIXELS / 255 - MEAN) / STD}
    if kind == "siglip2":
        from transformers import Siglip2ImageProcessor

        processor = Siglip2ImageProcessor(
            patch_size=8,
            max_num_patches=25,
            image_mean=MEAN.flatten().tolist(),
            image_std=STD.flatten().tolist(),
        )
        inputs = processor(list(PIXELS), return_tensors="pt")
    expected = model.get_image_features(**inputs)
    trunk = load_language_trunk(str(tmp_path))
    described = trunk.extract_features(PIXELS)
    torch.testing.assert_close(described["features"], getattr(expected, "pooler_output", expected))
    assert torch.equal(trunk(PIXELS), described["features"])
    assert described["features"].shape == (2, trunk.width)
    assert ("regions" in described) == kind.startswith("siglip")
    assert not any("text" in name for name in trunk.state_dict())
    assert trunk.preprocessing.interpolation == "bicubic"


def test_a_patch_is_embedded_as_if_the_head_saw_it_alone(tmp_path):
    head = save_language_model(tmp_path, "siglip").vision_model.head
    tokens = torch.randn(2, 25, 16)
    trunk = load_language_trunk(str(tmp_path))
    patches = trunk._project(trunk._values(tokens))
    torch.testing.assert_close(patches, head(tokens.view(50, 1, 16)).view(2, 25, 16))


def test_regions_of_two_halves():
    patches = torch.zeros(1, 6, 6, 2)
    patches[:, :, :2, 0], patches[:, :, 2:, 1] = 3.0, 0.5
    found = {name: value[0] for name, value in find_regions(patches.flatten(1, 2)).items()}
    assert found["region_map"].tolist() == [[0, 0, 1, 1, 1, 1]] * 6
    assert found["areas"].tolist() == [12, 24] + [0] * 14
    assert found["regions"].tolist() == [[127, 0], [0, 127]] + [[0, 0]] * 14


@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_regions_go_through_the_cache(tmp_path, precision):
    save_language_model(tmp_path, "siglip")
    trunk = load_language_trunk(str(tmp_path))
    arrays = extract_files(
        write_pictures(tmp_path, 3), trunk, device="cpu", precision=precision
    ).arrays
    assert {name: (rows.shape, rows.dtype) for name, rows in arrays.items()} == {
        "features": ((3, 16), torch.float32),
        "regions": ((3, 16, 16), torch.int8),
        "areas": ((3, 16), torch.int16),
        "region_map": ((3, 5, 5), torch.uint8),
    }
    counts = arrays["region_map"][2].flatten().bincount(minlength=16)
    assert counts.tolist() == arrays["areas"][2].tolist()


def test_missing_weights_are_not_left_random(tmp_path):
    save_language_model(tmp_path, "clip")
    weights = load_file(tmp_path / "model.safetensors")
    kept = {name: value.clone() for name, value in weights.items() if "visual_proj" not in name}
    save_file(kept, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(MldrError, match="lacks weights for visual_projection"):
        load_language_trunk(str(tmp_path))


def test_cut_off_weights_pickles_and_custom_code_are_refused(tmp_path):
    save_language_model(tmp_path, "clip")
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(MldrError, match="cannot be loaded"):
        load_language_trunk(str(tmp_path))
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(MldrError, match=r"no model\.safetensors"):
        load_language_trunk(str(tmp_path))
    config = {"model_type": "custom", "auto_map": {"AutoModel": "custom.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(MldrError, match="has the type 'custom'"):
        load_language_trunk(str(tmp_path))


def test_a_timm_model_is_said_to_have_no_text_tower(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet18"}))
    with pytest.raises(MldrError, match="has no text tower"):
        load_language_trunk(str(tmp_path))
