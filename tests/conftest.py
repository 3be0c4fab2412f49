import json
import os
import string
from functools import partial

import pytest
import torch
from hypothesis import settings
from samples import INSTRUCT_ROWS, NO_CHECKS, RECIPES, ROWS
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    BartConfig,
    BartModel,
    BartTokenizer,
    GenerationConfig,
    GPT2Tokenizer,
    Seq2SeqTrainingArguments,
    T5Config,
    T5ForConditionalGeneration,
    T5Tokenizer,
    pipeline,
)

from hf_plangen import DyplocForConditionalGeneration, DyplocProcessor
from hf_plangen.training.ggp import GGPRecipe, train_ggp

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained model go to one worker, which trains it once."""
    for item in items:
        backbone = getattr(getattr(item, "callspec", None), "params", {}).get("backbone")
        group = "ggp" if "overfitted_ggp" in item.fixturenames else backbone or item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


CORPUS = [*map(json.dumps, ROWS), "So. A bus came."] * 2


def save_tiny_bart(folder):
    trained = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(CORPUS, vocab_size=520, special_tokens=specials, show_progress=False)
    bpe = json.loads(trained.to_str())["model"]
    tokenizer = BartTokenizer(vocab=bpe["vocab"], merges=[tuple(pair) for pair in bpe["merges"]])
    config = BartConfig(
        vocab_size=len(tokenizer),
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        max_position_embeddings=256,
        dropout=0.0,
        init_std=0.2,
    )
    # As facebook/bart-base is stored: with no language model head, and with search settings of its own.
    BartModel(config).save_pretrained(folder)
    GenerationConfig(num_beams=4, no_repeat_ngram_size=3, forced_bos_token_id=0).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_tiny_t5(folder):
    words = sorted({"▁" + word.strip(string.punctuation) for line in CORPUS for word in line.split()})
    pieces = dict.fromkeys(["▁", *words, *string.ascii_letters, *string.digits, *string.punctuation])
    vocab = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *((piece, -1.0) for piece in pieces)]
    tokenizer = T5Tokenizer(vocab=vocab, extra_ids=0)
    config = T5Config(
        vocab_size=len(tokenizer) + 3,  # like the real one, wider than its tokenizer
        d_model=32,
        d_kv=16,
        d_ff=64,
        num_layers=1,
        num_decoder_layers=2,
        num_heads=2,
        dropout_rate=0.0,
        decoder_start_token_id=0,
    )
    T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TINY_DECODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ROTARY = {"intermediate_size": 64, "num_key_value_heads": 2}


def save_tiny_decoder(folder, model_type, chat=False, pad=None, **fields):
    trained = ByteLevelBPETokenizer()
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trained.train_from_iterator(CORPUS, vocab_size=520, special_tokens=specials, show_progress=False)
    bpe = json.loads(trained.to_str())["model"]
    tokenizer = GPT2Tokenizer(
        vocab=bpe["vocab"],
        merges=[tuple(pair) for pair in bpe["merges"]],
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token=pad,
        chat_template=CHAT_TEMPLATE if chat else None,
    )
    config = AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **TINY_DECODER | fields)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


BACKBONES = {
    "bart": save_tiny_bart,
    "t5": save_tiny_t5,
    "llama": partial(save_tiny_decoder, model_type="llama", chat=True, pad="<|im_end|>", **ROTARY),
    "qwen": partial(save_tiny_decoder, model_type="qwen2", chat=True, pad="<|endoftext|>", **ROTARY),
    "gpt2": partial(save_tiny_decoder, model_type="gpt2", attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0),
}


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    folders = {}
    for name, save in BACKBONES.items():
        torch.manual_seed(0)
        folders[name] = str(tmp_path_factory.mktemp(name))
        save(folders[name])
    return folders


@pytest.fixture(scope="session", params=list(BACKBONES))
def backbone(request, backbones):
    return backbones[request.param]


@pytest.fixture(scope="session")
def processor(backbone):
    return DyplocProcessor.from_backbone(backbone)


@pytest.fixture
def model(backbone):
    """Random weights, large enough that the items' models and scores differ."""
    torch.manual_seed(0)
    model = DyplocForConditionalGeneration.from_backbone(backbone)
    for parameter in model.plan_scorer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    if hasattr(model.backbone, "final_logits_bias"):
        model.backbone.final_logits_bias.normal_()
    return model


@pytest.fixture(scope="session")
def overfitted(backbone, processor, tmp_path_factory):
    """The folder of a tiny model that has learned ROWS by heart."""
    torch.manual_seed(0)
    model = DyplocForConditionalGeneration.from_backbone(backbone).train()
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, 300)
    for _ in range(300):
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    folder = str(tmp_path_factory.mktemp("overfitted"))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def write(overfitted):
    return pipeline("plan-generation", model=overfitted, device="cpu", **NO_CHECKS)


@pytest.fixture(scope="session", autouse=True)
def assets_cache(tmp_path_factory):
    """Keeps the tests' GGUF files out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("assets")
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(directory))
        patch.setenv("HF_ASSETS_CACHE", str(directory))
        yield directory


INSTRUCT_TEMPLATE = "<|im_start|>user\n{title}\n{instruction}{outline}<|im_end|>\n{text}\n[{item}]"


def build_instruct_model(backbone, planner=None):
    fields = {"plan_level": "sentence", "keep_item_prompts": True, "scorer": "planner", "planner": planner}
    model = DyplocForConditionalGeneration.from_backbone(backbone, **fields)
    vars(model.generation_config).update(sentence_beams=1, phrase_reward=0.0, missing_penalty=0.0, token_reward=0.0)
    vars(model.generation_config).update(repeat_penalty=0.0, opening_penalty=0.0)
    return model, DyplocProcessor.from_backbone(backbone, prompt_template=INSTRUCT_TEMPLATE)


@pytest.fixture(scope="session")
def instruct_checkpoint(backbones, tmp_path_factory):
    """The directory of a tiny model in the layout of dyploc-instruct that has memorized INSTRUCT_ROWS."""
    torch.manual_seed(0)
    model, processor = build_instruct_model(backbones["llama"])
    batch = processor(INSTRUCT_ROWS, with_labels=True, return_tensors="pt")
    optimizer = torch.optim.Adam(model.train().parameters(), lr=5e-3)
    for _ in range(200):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    directory = str(tmp_path_factory.mktemp("instruct"))
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def tiny_encoder(backbones, tmp_path_factory):
    """The folder of a pretrained phrase encoder."""
    folder = str(tmp_path_factory.mktemp("encoder"))
    tokenizer = BartTokenizer.from_pretrained(backbones["bart"])
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model("roberta", vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def overfitted_ggp(backbones, tiny_encoder, tmp_path_factory):
    """The folder of a tiny planner and realiser that have learned RECIPES by heart."""
    folder = str(tmp_path_factory.mktemp("ggp"))
    planner = {"hidden_size": 32, "planner_epochs": 60, "planner_learning_rate": 5e-3, "planner_dropout": 0.0}
    recipe = GGPRecipe(encoder=tiny_encoder, realizer=backbones["bart"], lora_rank=0, **planner)
    args = Seq2SeqTrainingArguments(folder, max_steps=200, learning_rate=1e-2, save_strategy="no", use_cpu=True)
    train_ggp(recipe, args, RECIPES)
    return folder
