"""What is particular to decoder-only backbones: the shared prefix, prompting with no training, and sentence plans."""

import pytest
import reference
import torch
from conftest import ROTARY, save_tiny_decoder
from peft import LoraConfig, PeftModel, get_peft_model
from samples import NO_STEERING, OUTLINES, ROWS
from torch.testing import assert_close
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoProcessor, AutoTokenizer, pipeline

from hf_plangen import DyplocForConditionalGeneration, DyplocProcessor, InputError
from hf_plangen.training.dyploc import add_lora

decoder_only = pytest.mark.parametrize("backbone", ["llama", "qwen", "gpt2"], indirect=True)


def untrained(backbone, seed=0, **fields):
    torch.manual_seed(seed)
    return DyplocForConditionalGeneration.from_backbone(backbone, **fields)


def tokens_read(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].numel()))
    return counts


def short_sentences(processor, length=4):
    """A logits processor that makes every `length`th token a full stop, and no other."""
    features, period = processor.encode_row(OUTLINES[0]), processor.tokenizer.convert_tokens_to_ids(".")

    def edit(ids, scores):
        scores[:, [*features["sentence_end_ids"], *processor.tokenizer.all_special_ids]] = -1e4
        if ids.shape[1] % length == 0:
            scores.fill_(-1e4)[:, period] = 0
        return scores

    return [edit]


@decoder_only
@pytest.mark.parametrize("loaded", [False, True])
def test_a_plain_language_model_writes_with_no_training(backbone, loaded, tmp_path):
    given = {"model": backbone}
    if loaded:
        given = {
            "model": AutoModelForCausalLM.from_pretrained(backbone),
            "tokenizer": AutoTokenizer.from_pretrained(backbone),
        }
    write = pipeline("plan-generation", device="cpu", **given)
    (result,) = write(OUTLINES[0], num_beams=1)
    assert write.model.config.scorer == "likelihood" and sorted(result["order"]) == [0, 1, 2]
    write.save_pretrained(tmp_path)
    saved = pipeline("plan-generation", model=str(tmp_path), device="cpu")
    assert saved.model.config.scorer == "likelihood" and saved(OUTLINES[0], num_beams=1) == [result]


def test_a_model_with_an_adapter_writes_and_saves_once_merged(backbones, tmp_path):
    name = backbones["llama"]
    tuned = get_peft_model(AutoModelForCausalLM.from_pretrained(name), LoraConfig(init_lora_weights=False))
    write = pipeline("plan-generation", model=tuned, tokenizer=name, device="cpu")
    expected = write(OUTLINES[2], num_beams=1)
    with pytest.raises(InputError, match="merge_and_unload"):
        write.save_pretrained(tmp_path)
    pipeline("plan-generation", model=tuned.merge_and_unload(), device="cpu").save_pretrained(tmp_path)
    assert pipeline("plan-generation", model=str(tmp_path), device="cpu")(OUTLINES[2], num_beams=1) == expected


def test_a_prompt_may_have_nothing_before_the_text(backbones):
    processor = DyplocProcessor.from_backbone(backbones["llama"], prompt_template="{title} {text} [{item}]")
    write = pipeline("plan-generation", model=untrained(backbones["llama"]), processor=processor, device="cpu")
    assert sorted(write({"items": [["owl"], ["bus"]]}, num_beams=1)[0]["order"]) == [0, 1]


def test_a_model_stored_in_half_precision_runs_in_fp32_on_a_cpu(backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    AutoModelForCausalLM.from_pretrained(backbones["llama"]).bfloat16().save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(backbones["llama"]).save_pretrained(tmp_path)
    for options, expected in (({}, torch.float32), ({"dtype": "bfloat16"}, torch.bfloat16)):
        assert pipeline("plan-generation", model=str(tmp_path), device="cpu", **options).model.dtype == expected


@pytest.mark.parametrize("selection", ["weighted", "greedy", "sentence"])
def test_random_weights_never_choose_an_order(backbone, processor, selection):
    options = {"selection": selection, "num_beams": 1, "max_new_tokens": 12, "return_plan_scores": True}
    inputs = processor(OUTLINES[:1], return_tensors="pt")
    first, second = (untrained(backbone, seed).generate(**inputs, **options) for seed in (0, 1))
    assert_close(first.plan_scores, second.plan_scores)
    flipped = processor({**OUTLINES[0], "items": OUTLINES[0]["items"][::-1]}, return_tensors="pt")
    assert_close(
        untrained(backbone).generate(**flipped, **options).plan_scores.flip(-1), first.plan_scores, atol=1e-4, rtol=1e-3
    )


@decoder_only
def test_the_likelihood_scorer_starts_with_the_likeliest_item(backbone, processor):
    model, features = untrained(backbone), processor.encode_row(OUTLINES[0])
    title, likelihoods = features["prefix_ids"], []
    for item in features["input_ids"]:
        labels = torch.tensor([[-100] * (len(title) + 1) + item[1:]])
        likelihoods.append(-model.backbone(torch.tensor([title + item]), labels=labels).loss)
    inputs, expected = processor(OUTLINES[:1], return_tensors="pt"), torch.stack(likelihoods).softmax(-1)
    assert_close(model.generate(**inputs, max_new_tokens=1, return_plan_scores=True).plan_scores[0, 0], expected)
    output = model.generate(**inputs, selection="sentence", max_new_tokens=1, num_beams=1, return_plan_scores=True)
    assert output.plan_scores[0, 0].argmax() == expected.argmax()


@decoder_only
@pytest.mark.parametrize("num_beams", [1, 2])
def test_a_sentence_plan_follows_bayes_rule_and_ends_after_the_last_item(backbone, processor, num_beams):
    model, inputs = untrained(backbone), processor(OUTLINES[:2], return_tensors="pt")
    options = {"num_beams": num_beams, "logits_processor": short_sentences(processor), "return_plan_scores": True}
    output = model.generate(**inputs, **options)
    for row, outline in enumerate(OUTLINES[:2]):
        steps = 4 * len(outline["items"])
        text, weights = output.sequences[row].tolist(), output.plan_scores[row, :steps, : len(outline["items"])]
        assert text.index(processor.tokenizer.eos_token_id, 1) == steps + 1
        p, _ = reference.mixture(model, processor.encode_row(outline), text[:steps])
        posteriors = weights * p[range(steps), :, text[1 : steps + 1]]
        posteriors = posteriors / posteriors.sum(-1, keepdim=True)
        inside = [step for step in range(steps) if step % 4]
        assert_close(weights[inside], posteriors[[step - 1 for step in inside]], atol=1e-4, rtol=1e-3)
        assert sorted(posteriors[3::4].argmax(-1).tolist()) == list(range(len(outline["items"])))


@decoder_only
def test_the_cache_changes_nothing_across_sentences(model, processor):
    inputs = processor(OUTLINES, return_tensors="pt")
    options = {
        "num_beams": 2,
        "max_new_tokens": 14,
        "logits_processor": short_sentences(processor, 3),
        "return_plan_scores": True,
    }
    cached, plain = (model.generate(**inputs, **options, use_cache=use_cache) for use_cache in (True, False))
    assert cached.sequences.equal(plain.sequences)
    assert_close(cached.plan_scores, plain.plan_scores, atol=1e-4, rtol=1e-3)


def test_the_scorer_is_learned_once_a_step_has_changed_it(backbone, processor, tmp_path):
    model, batch = untrained(backbone).train(), processor(ROWS, with_labels=True, return_tensors="pt")
    model(**batch).loss.backward()
    model.save_pretrained(tmp_path)
    assert AutoConfig.from_pretrained(tmp_path).scorer == model.config.scorer == "likelihood"
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.save_pretrained(tmp_path)
    assert AutoModel.from_pretrained(tmp_path).config.scorer == model.config.scorer == "learned"


def test_an_adapter_brings_its_trained_scorer(backbones, tmp_path):
    processor, model = DyplocProcessor.from_backbone(backbones["llama"]), add_lora(untrained(backbones["llama"]), 2)
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    model(**batch).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(untrained(backbones["llama"]), tmp_path)
    assert_close(loaded(**batch).plan_scores, model(**batch).plan_scores)
    assert loaded.config.scorer == "learned"


@decoder_only
def test_a_sentence_plan_trains_on_one_stream_a_sentence(model, processor):
    model.train().config.plan_level = "sentence"
    features = processor.encode_row(ROWS[0], with_labels=True)
    labels, plan = features["labels"], features["plan_labels"]
    starts = reference.gold_starts(features, restart_at_end=False)
    p, d = reference.mixture(model, features, [0, *labels[:-1]], starts)
    total = -p[range(len(labels)), plan, labels].log().sum()
    for number, start in enumerate(starts):
        total -= (d[start, plan[start]] / d[start, [plan[later] for later in starts[number:]]].sum()).log()
    counts, batch = tokens_read(model), processor(ROWS[:1], with_labels=True, return_tensors="pt")
    loss = model(**batch).loss
    assert_close(loss, total / len(labels))
    assert_close(
        *(torch.autograd.grad(value, list(model.parameters())) for value in (loss, total / len(labels))),
        atol=1e-5,
        rtol=1e-3,
    )
    prompts = sum(len(features["input_ids"][plan[start]]) * (number + 1) for number, start in enumerate(starts))
    assert counts == [len(features["prefix_ids"]) + starts[-1] + prompts + len(labels) - len(starts)]
    assert_close(model.eval()(**batch).loss, loss)


@decoder_only
def test_all_items_share_one_reading_of_the_title(model, processor):
    counts, options = tokens_read(model), {"selection": "sentence", "num_beams": 1, **NO_STEERING}
    kept = [{"text": text} for text in ("A bus came.", "Owls hunt.", "Shade is cool.")]
    totals, lengths = [], []
    for title in ("Ban cars", "Ban cars " * 9):
        inputs = processor({"title": title, "items": kept}, return_tensors="pt")
        model.generate(**inputs, **options)
        totals.append(sum(counts))
        lengths.append(inputs["prefix_ids"].numel())
        counts.clear()
    assert totals[1] - totals[0] == lengths[1] - lengths[0]


def test_a_chat_model_is_prompted_in_its_own_format(backbones):
    chat, plain = (DyplocProcessor.from_backbone(backbones[name]) for name in ("qwen", "gpt2"))
    prompts = []
    for processor in (chat, plain):
        features = processor.encode_row(OUTLINES[1])
        prompts.append(processor.tokenizer.decode(features["prefix_ids"] + features["input_ids"][1]))
    request = "Title: Plant more trees in every town\nText so far:\nNotes: root (pipe)"
    assert prompts[0].endswith(f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\nNext sentence:")
    assert prompts[1] == f"<|im_start|>{request}\nNext sentence:"


def test_a_prompt_template_is_checked_and_saved(backbones, tmp_path):
    template = "{title}:{text} [{item}]"
    untrained(backbones["llama"]).save_pretrained(tmp_path)
    DyplocProcessor.from_backbone(backbones["llama"], prompt_template=template).save_pretrained(tmp_path)
    assert AutoProcessor.from_pretrained(tmp_path).prompt_template == template
    assert pipeline("plan-generation", model=AutoModel.from_pretrained(tmp_path)).processor.prompt_template == template
    with pytest.raises(InputError, match="once each and in that order"):
        DyplocProcessor.from_backbone(backbones["llama"], prompt_template="{item} {title} {text}")


@pytest.mark.parametrize(
    "fields",
    [
        {"model_type": "gemma2", "head_dim": 8, "final_logit_softcapping": 2.0, "pad_token_id": 0, **ROTARY},
        {"model_type": "granite", "logits_scaling": 4.0, **ROTARY},
        {"model_type": "cohere", **ROTARY},
        {"model_type": "mistral", "sliding_window": 400, **ROTARY},
        {"model_type": "phi3", "pad_token_id": 0, **ROTARY},
        {"model_type": "qwen3", "head_dim": 8, **ROTARY},
        {"model_type": "gpt_neox", "intermediate_size": 64},
        {"model_type": "opt", "ffn_dim": 64, "word_embed_proj_dim": 16},
    ],
    ids=lambda fields: fields["model_type"],
)
def test_other_families_keep_their_own_distributions(tmp_path, fields):
    save_tiny_decoder(tmp_path, **fields)
    model, processor = untrained(str(tmp_path)), DyplocProcessor.from_backbone(str(tmp_path))
    features = processor.encode_row(OUTLINES[2])
    prompt = torch.tensor([features["prefix_ids"] + features["input_ids"][0]])
    output = model.generate(
        **processor(OUTLINES[2], return_tensors="pt"),
        max_new_tokens=3,
        output_logits=True,
        return_dict_in_generate=True,
    )
    expected = model.backbone(torch.cat([prompt, output.sequences[:, 1:-1]], 1)).logits[:, -3:].log_softmax(-1)
    assert_close(torch.stack(output.logits, 1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model_type", ["bloom", "mamba", "mpt"])
def test_a_backbone_that_cannot_take_a_block_mask_is_refused(tmp_path, model_type):
    save_tiny_decoder(tmp_path, model_type)
    with pytest.raises(InputError, match="block mask"):
        untrained(str(tmp_path))


def test_a_prompt_that_leaves_no_room_is_refused(tmp_path):
    save_tiny_decoder(tmp_path, "gpt2", n_positions=64)
    with pytest.raises(InputError, match="fit in the backbone's 64 tokens"):
        pipeline("plan-generation", model=str(tmp_path))({"items": [{"claim": "A bus came. " * 20}]})
