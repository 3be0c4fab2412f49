import gguf
import pytest
import torch
from conftest import ROTARY, save_tiny_decoder
from transformers import AutoModelForCausalLM, AutoTokenizer

from hf_plangen.backends import gguf_cache
from hf_plangen.backends.gguf_conversion import find_conversion_obstacle, quantize_q4_0
from hf_plangen.backends.llama_cpp_engine import LlamaCppEngine


def load_backbone(directory):
    return AutoModelForCausalLM.from_pretrained(directory), AutoTokenizer.from_pretrained(directory)


@pytest.mark.parametrize(
    ("model_type", "fields"),
    [
        ("llama", {"tie_word_embeddings": False}),
        ("smollm3", {"num_hidden_layers": 4, "pad_token_id": 0}),
        ("granite", {"attention_multiplier": 0.2, "residual_multiplier": 0.5, "embedding_multiplier": 2.0}),
    ],
)
def test_llama_cpp_predicts_the_same_tokens_as_transformers(model_type, fields, tmp_path):
    torch.manual_seed(0)
    save_tiny_decoder(tmp_path, model_type, **ROTARY, **{"tie_word_embeddings": False, **fields})
    backbone, tokenizer = load_backbone(tmp_path)
    engine = LlamaCppEngine(gguf_cache.get_gguf_path(backbone, tokenizer), 256, [])
    prompt_ids = torch.randint(3, 250, (60,)).tolist()
    expected = backbone(torch.tensor([prompt_ids])).logits[0].argmax(-1).tolist()
    # A completion may not end inside a character, so only its first token is compared.
    found = [engine.complete(prompt_ids[: index + 1], 1).token_ids[0] for index in range(len(prompt_ids))]
    assert sum(map(int.__eq__, found, expected, strict=True)) >= 0.85 * len(expected)


def test_quantize_q4_0_has_less_error_than_the_reference_quantizer():
    weight = torch.randn(16, 256, generator=torch.Generator().manual_seed(0))
    weight[0] = 0
    q4_0 = gguf.GGMLQuantizationType.Q4_0
    error, reference_error = (
        (torch.tensor(gguf.dequantize(data, q4_0)) - weight).norm()
        for data in (quantize_q4_0(weight), gguf.quantize(weight.numpy(), q4_0))
    )
    assert error < reference_error


def test_weights_are_converted_once_and_again_after_any_change(backbones, monkeypatch):
    backbone, tokenizer = load_backbone(backbones["llama"])
    paths = [gguf_cache.get_gguf_path(backbone, tokenizer)]
    with monkeypatch.context() as patch:
        patch.setattr(gguf_cache, "write_gguf", lambda *_: pytest.fail("converted twice"))
        assert gguf_cache.get_gguf_path(*load_backbone(backbones["llama"])) == paths[0]
    backbone.model.layers[0].mlp.up_proj.weight.data += 0.1  # as PEFT merges
    paths.append(gguf_cache.get_gguf_path(backbone, tokenizer))
    with torch.no_grad():
        backbone.get_input_embeddings().weight[-1, -1] = 3
    paths.append(gguf_cache.get_gguf_path(backbone, tokenizer))
    assert len(set(paths)) == 3


def test_interrupted_conversion_leaves_no_file(backbones, monkeypatch, assets_cache):
    def write_part(backbone, tokenizer, path):
        path.write_bytes(b"GGUF")
        raise KeyboardInterrupt

    backbone, tokenizer = load_backbone(backbones["llama"])
    backbone.model.norm.weight.data += 7
    monkeypatch.setattr(gguf_cache, "write_gguf", write_part)
    files_before = set(assets_cache.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        gguf_cache.get_gguf_path(backbone, tokenizer)
    assert not {path.suffix for path in set(assets_cache.rglob("*")) - files_before} & {".gguf", ".partial"}


def test_unsupported_architecture_is_named(backbones):
    assert "'gpt2'" in find_conversion_obstacle(*load_backbone(backbones["gpt2"]))
