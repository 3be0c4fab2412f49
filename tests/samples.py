"""Small inputs, written for these tests."""


def prepared(title, sentences, items, order):
    """A prepared row whose k-th sentence realises item `order[k]`."""
    text, targets = " ".join(sentences), []
    for sentence, item in zip(sentences, order, strict=True):
        start = text.index(sentence)
        targets.append({"start": start, "end": start + len(sentence), "item": item})
    return {"title": title, "items": items, "text": text, "targets": targets}


ROWS = [
    prepared(
        "Ban cars",
        ["Dr. Lee rides a bus in the U.S. each day.", "Fares rose by 3.5 percent.", "Small shops lose trade."],
        [["shop", "trade"], {"entities": ["Lee"], "concepts": ["bus", "ride"]}, ["fare", "rise"]],
        [1, 2, 0],
    ),
    prepared(
        "Plant more trees in every town",
        ["Roots break the old pipes under a street.", "Shade cools a house."],
        [{"concepts": ["shade"], "claim": "Shade is cool."}, {"concepts": ["root"], "expanded_concepts": ["pipe"]}],
        [1, 0],
    ),
    prepared(None, ["Owls hunt at night."], [["owl", "hunt"]], [0]),
]
OUTLINES = [{"title": row["title"], "items": row["items"]} for row in ROWS]

_REWARDS = ("phrase_reward", "hint_reward", "token_reward")
_PENALTIES = ("missing_penalty", "repeat_penalty", "opening_penalty", "name_penalty")
# For a test of a model's own text, which the sentence decoder would otherwise replace.
NO_CHECKS = {"verify": False, "retry": False}
NO_STEERING = {"allow_figures": True, **dict.fromkeys(_REWARDS + _PENALTIES, 0.0)}


def token_level_rows(model):
    """The rows that the token-level modes can write back. On a decoder-only LM they take "Dr." for a sentence."""
    return ROWS if model.backbone.config.is_encoder_decoder else ROWS[1:]


def content(features):
    return features.get("content_ids", features["input_ids"])


def _recipe(title, *groups):
    plan = [phrases for phrases, _ in groups]
    phrases = sorted({phrase for group in plan for phrase in group})
    return {"title": title, "phrases": phrases, "text": " ".join(text for _, text in groups), "gold_plan": plan}


RECIPES = [
    _recipe(
        "Leek soup",
        (["butter", "leek"], "Warm a pot. Melt butter with the leek. Wait."),
        (["potato"], "Add a potato."),
        (["cream", "butter"], "Stir in cream and butter."),
    ),
    _recipe("Toast", (["bread"], "Toast the bread. Let it cool."), (["jam", "butter"], "Spread jam on butter.")),
    _recipe("Mug", (["size#300 ml", "colour#red"], "It holds 300 ml and is red.")),
]
PHRASE_SETS = [{"title": row["title"], "phrases": row["phrases"]} for row in RECIPES]


def build_prepared_row(title, instruction, *items_and_sentences):
    items, sentences = zip(*items_and_sentences, strict=True)
    text = " ".join(sentences)
    targets = [
        {"start": text.index(sentence), "end": text.index(sentence) + len(sentence), "item": index}
        for index, sentence in enumerate(sentences)
    ]
    return {"title": title, "instruction": instruction, "items": list(items), "text": text, "targets": targets}


INSTRUCT_ROWS = [
    build_prepared_row(
        "Bus fares",
        "notice",
        ({"claim": "fare 3 from Mon"}, "The fare is 3 from Monday."),
        (["shop", "car"], "A shop needs no car."),
        ({"concepts": ["seats#40"]}, "It has 40 seats."),
    ),
    build_prepared_row("Bus fares", "notice", ({"claim": "fare 3 from Mon"}, "The fare is 3 from Monday.")),
    build_prepared_row("Bus fares", "notice", (["shop", "car"], "A shop needs no car.")),
    # The sentence changes the fact, and the next one omits a keyword.
    build_prepared_row("Late buses", "news", ({"claim": "bus 5 min late"}, "The bus is 9 min late.")),
    build_prepared_row("Parks", "news", (["park", "city"], "A park is good.")),
]
