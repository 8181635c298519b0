"""Opening someone else's run imports nothing that it names. Control's environments are tested with control."""

import json
import shutil
from pathlib import Path

import pytest
from transformers import PreTrainedModel, ViTConfig, ViTModel

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def inspect(wherenext, monkeypatch, capsys):
    """Gives the refusal of a histology run with these changes, beside a module that leaves a mark if it is imported."""
    shutil.copytree(SAMPLES / "runs/histology", "theirs")
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    ViTModel(ViTConfig(**shape, image_size=32)).save_pretrained("encoder")
    for folder in (".", "encoder"):
        Path(folder, "planted.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(".")
    capsys.readouterr()

    def changed(file, changes):
        Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))
        return wherenext.refusal("runs", "inspect", "theirs")

    return changed


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("theirs/config.json", {"kind": "planted"}),
        ("theirs/config.json", {"learner": "planted"}),
        ("encoder/config.json", {"model_type": "planted", "auto_map": {"AutoConfig": "planted.Config"}}),
    ],
)
def test_a_module_that_a_run_or_its_encoder_names_is_not_imported(inspect, file, changes):
    inspect(file, changes)
    assert not Path("imported").exists()


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation_internal"])
def test_an_encoder_cannot_choose_a_kernel_from_the_hub(inspect, monkeypatch, key):
    asked, build = [], PreTrainedModel.__init__

    def noting(model, config, *arguments, **options):
        asked.append(config._attn_implementation)
        config._attn_implementation = "eager"  # so that nothing is fetched even if this test fails
        build(model, config, *arguments, **options)

    monkeypatch.setattr(PreTrainedModel, "__init__", noting)
    assert "not the one that the run was trained with" in inspect("encoder/config.json", {key: "someone/kernel"})
    assert asked
    assert "someone/kernel" not in asked
