"""The paper's equations, written plainly: one text, one item at a time, through the stock backbone."""

import itertools

import torch


def _encoder_decoder_stream(model, item, text):
    output = model.backbone(
        input_ids=torch.tensor([item]), decoder_input_ids=torch.tensor([text]), output_hidden_states=True
    )
    states = output.decoder_hidden_states[-1][0]
    return output.logits[0], output.encoder_last_hidden_state[0, :1].expand_as(states), states


def _decoder_only_stream(model, item, text, title, starts):
    """A pass for each sentence, over the title, the earlier sentences, the item and that sentence."""
    parts = []
    for start, stop in itertools.pairwise([*starts, len(text)]):
        before = title + text[1 : start + 1]
        output = model.backbone(torch.tensor([before + item + text[start + 1 : stop]]), output_hidden_states=True)
        hidden, steps = output.hidden_states[-1][0], stop - start
        summary = hidden[len(before) : len(before) + len(item)].mean(0)
        parts.append((output.logits[0, -steps:], summary.expand(steps, -1), hidden[-steps:]))
    return map(torch.cat, zip(*parts, strict=True))


def gold_starts(features, restart_at_end=True):
    plan, ends = features["plan_labels"], features.get("sentence_end_ids", ())
    follows_end = [False] + [token in ends for token in features["labels"][:-1]]
    is_open = [item < 0 or (restart_at_end and t == len(plan) - 1) for t, item in enumerate(plan)]
    return [t for t in range(len(plan)) if t == 0 or plan[t] != plan[t - 1] or (is_open[t] and follows_end[t])]


def mixture(model, features, text, starts=None):
    """For one unpadded input: each item's p(y_t | y_<t, x_i), steps x items x vocabulary, and d(x_i | y_<t)."""
    distributions, scores = [], []
    for item in features["input_ids"]:
        if "prefix_ids" in features:
            starts = starts or [t for t, token in enumerate(text) if t == 0 or token in features["sentence_end_ids"]]
            logits, h, s = _decoder_only_stream(model, item, text, features["prefix_ids"], starts)
        else:
            logits, h, s = _encoder_decoder_stream(model, item, text)
        w_d, w_o = model.plan_scorer.dense.weight, model.plan_scorer.output.weight
        scores.append(torch.cat([w_o @ torch.tanh(w_d @ torch.cat(pair)) for pair in zip(h, s, strict=True)]))  # (4)
        distributions.append(logits.softmax(-1))
    return torch.stack(distributions, 1), torch.stack(scores, 1).softmax(-1)  # equation 3


def marginal(distributions, weights):
    return (weights[..., None] * distributions).sum(1)  # equation 2


def loss(model, features):
    """Equation 5, summed over the tokens."""
    labels, plan_labels = features["labels"], features["plan_labels"]
    text = [model.generation_config.decoder_start_token_id, *labels[:-1]]
    p, d = mixture(model, features, text, gold_starts(features))
    total = 0
    for t, (token, item) in enumerate(zip(labels, plan_labels, strict=True)):
        uses_gold = item >= 0 and model.config.generation_loss == "gold"
        total -= (p[t, item] if uses_gold else marginal(p, d)[t])[token].log()
        total -= d[t, item].log() if item >= 0 else 0
    return total


def greedy(model, features, steps, top_item_only=False):
    text = [model.generation_config.decoder_start_token_id]
    for _ in range(steps):
        p, d = mixture(model, features, text)
        text.append(int((p[-1, d[-1].argmax()] if top_item_only else marginal(p, d)[-1]).argmax()))
        if text[-1] == model.generation_config.eos_token_id:
            break
    return text
