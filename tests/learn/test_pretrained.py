import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import (
    ConvNextConfig,
    ConvNextModel,
    ResNetConfig,
    ResNetModel,
    SwinConfig,
    SwinModel,
    ViTConfig,
    ViTMAEConfig,
    ViTMAEModel,
    ViTModel,
)

from wherenext import InputError
from wherenext.learn.pretrained.backbone import IMAGENET, pooled
from wherenext.learn.pretrained.loading import load_backbone

IMAGES = torch.rand(2, 3, 45, 70, generator=torch.Generator().manual_seed(0))


def in_timms_names(name):
    parts = name.split(".")
    if parts[0] == "embedder":
        return f"{'conv1' if parts[2] == 'convolution' else 'bn1'}.{parts[-1]}"
    block, convolution = f"layer{int(parts[2]) + 1}.{parts[4]}", parts[-2] == "convolution"
    if parts[5] == "shortcut":
        return f"{block}.downsample.{int(not convolution)}.{parts[-1]}"
    return f"{block}.{'conv' if convolution else 'bn'}{int(parts[6]) + 1}.{parts[-1]}"


@pytest.mark.parametrize("kind", ["basic", "bottleneck"])
def test_our_resnet_computes_what_transformers_does(kind):
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 16, 32], depths=[2, 1, 2, 1], layer_type=kind)
    theirs = ResNetModel(config)
    theirs(IMAGES)  # gives the batch norms statistics of their own
    Path("timm").mkdir()
    save_file({in_timms_names(name): tensor for name, tensor in theirs.state_dict().items()}, "timm/model.safetensors")
    Path("timm/config.json").write_text("{}")
    theirs.eval().save_pretrained("transformers")

    mean, sd = (torch.tensor(values).view(3, 1, 1) for values in IMAGENET)
    expected = theirs((IMAGES - mean) / sd).pooler_output.flatten(1)
    for folder in ("timm", "transformers"):
        assert torch.allclose(pooled(load_backbone(folder)(IMAGES))[:, -32:], expected, atol=1e-4)


def test_a_vision_transformer_takes_any_size_and_its_own_colours():
    config = ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, image_size=32)
    ViTModel(config, add_pooling_layer=False).save_pretrained("vit")
    plain = load_backbone("vit")
    assert [tuple(part.shape) for part in plain(IMAGES)] == [(2, 8, 2, 4), (2, 8, 1, 1)]
    assert plain.fingerprint() == load_backbone("vit").fingerprint()
    Path("vit/preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    assert load_backbone("vit").fingerprint() != plain.fingerprint()


def test_weights_that_could_run_code_or_dont_fit_are_refused():
    Path("model").mkdir()
    Path("model/config.json").write_text("{}")
    torch.save({}, "model/pytorch_model.bin")
    with pytest.raises(InputError, match="can run code"):
        load_backbone("model")
    save_file({"blocks.0.weight": torch.ones(1)}, "model/model.safetensors")
    with pytest.raises(InputError, match="neither a plain ResNet"):
        load_backbone("model")


VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8, "image_size": 32}


def test_weights_under_other_names_are_refused_and_not_left_random():
    ViTModel(ViTConfig(**VIT)).save_pretrained("vit")
    weights = load_file("vit/model.safetensors")
    save_file({f"student.{name}": tensor for name, tensor in weights.items()}, "vit/model.safetensors")
    with pytest.raises(InputError, match="would be random"):
        load_backbone("vit")


@pytest.mark.parametrize("file", ["preprocessor_config.json", "processor_config.json"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}, lambda images: 4 * images - 2),
        ({"do_normalize": False, "image_mean": [0.5] * 3}, lambda images: images),
        ({"do_normalize": False, "do_rescale": False}, lambda images: 255 * images),
        ({"image_processor_type": "MobileViTImageProcessor"}, lambda images: images.flip(1)),
        ({"image_processor_type": "Own", "do_normalize": False, "do_flip_channel_order": True}, lambda i: i.flip(1)),
    ],
)
def test_the_processors_colours_are_applied(file, settings, expected):
    (model := ViTModel(ViTConfig(**VIT)).eval()).save_pretrained("vit")
    nested = {"image_processor": settings} if file == "processor_config.json" else settings
    Path("vit", file).write_text(json.dumps(nested))
    images = IMAGES[..., :32, :32]
    theirs = model(expected(images)).last_hidden_state[:, 0]
    assert torch.allclose(load_backbone("vit")(images)[1].flatten(1), theirs, atol=1e-4)


def test_a_stored_run_keeps_the_colours_that_it_was_trained_with():
    ViTModel(ViTConfig(**VIT)).save_pretrained("vit")
    first = load_backbone("vit")
    Path("vit/processor_config.json").write_text('{"image_processor": {"do_normalize": false}}')
    backbone = load_backbone("vit")
    assert not torch.allclose(backbone(IMAGES)[1], first(IMAGES)[1])
    backbone.suit(first.fingerprint())
    assert torch.equal(backbone(IMAGES)[1], first(IMAGES)[1])


def test_a_masked_autoencoder_sees_every_patch_in_its_place():
    (model := ViTMAEModel(ViTMAEConfig(**VIT, patch_size=8))).save_pretrained("mae")
    model.config.mask_ratio, images = 0.0, IMAGES[..., :32, :32]
    mean, sd = (torch.tensor(values).view(3, 1, 1) for values in IMAGENET)
    theirs = model.eval()((images - mean) / sd)
    in_order = theirs.last_hidden_state[:, 1:].take_along_dim(theirs.ids_restore[..., None], 1)
    assert torch.allclose(load_backbone("mae")(images)[0].flatten(2).mT, in_order, atol=1e-4)


@pytest.mark.parametrize("kind", ["swin", "convnext"])
def test_an_image_that_is_too_small_is_enlarged_and_leaves_no_trace(kind):
    if kind == "swin":
        SwinModel(SwinConfig(embed_dim=4, depths=[2, 1], num_heads=[1, 1], image_size=56)).save_pretrained(kind)
    else:
        ConvNextModel(ConvNextConfig(hidden_sizes=[4] * 4, depths=[1] * 4)).save_pretrained(kind)
    backbone = load_backbone(kind)
    before = pooled(backbone(IMAGES))
    assert pooled(backbone(IMAGES[..., :16, :16])).shape == before.shape
    assert torch.equal(pooled(backbone(IMAGES)), before)


def test_a_module_that_needs_224_pixels_is_given_them():
    module = torch.nn.Sequential(torch.nn.AvgPool2d(32), torch.nn.Flatten(), torch.nn.Linear(3 * 7 * 7, 5))
    backbone = load_backbone(module)
    small, full = (pooled(backbone(torch.full((1, 3, side, side), 0.3))) for side in (64, 224))
    assert torch.allclose(small, full, atol=1e-5)
