import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from transformers import ResNetConfig, ResNetModel, ViTConfig, ViTModel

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
