"""What steers the search for one sentence: it should say its item's phrases, at a natural length."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ...content import ContentItem
from ...result import unsaid_values
from ...text import Ending, missing_phrases, split_sentences, surface_forms
from ...text.attributes import parse_boolean, value_of
from .processing_dyploc import DyplocProcessor
from .sentence_end import SentenceEnd

Tokens = tuple[int, ...]

# What each token of an item's phrases adds to its sentence's natural length.
_LENGTH_PER_TOKEN = 1.6
# At this multiple of that length, an unsaid phrase has cost its whole penalty.
_OVERRUN = 1.3
_OPENING_TOKENS = 3
# For finishing a rejected sentence word for word. Finite, since a sentence at its limit has no other way on.
_SAME_AGAIN_PENALTY = 50.0


@dataclass(frozen=True)
class SentenceSearch:
    """The settings of `selection="sentence"`. Rewards and penalties are added to log-probabilities.

    Args:
        sentence_beams: The beams for each sentence, unless the call samples or passes `num_beams`.
        phrase_reward: For saying one of the item's phrases, paid token by token and taken back if it is left unsaid.
        hint_reward: The same, for one of its expanded concepts.
        missing_penalty: For each phrase that is unsaid when the sentence closes.
        token_reward: For each token up to the item's natural length. Likelihood alone favours the shortest sentence.
        base_length: That length in tokens, before the item's phrases add to it.
        repeat_penalty: For saying a phrase again in its sentence, or for repeating three tokens of the recent text.
        opening_penalty: For each of the first three tokens that a sentence shares with an earlier one's opening.
    """

    sentence_beams: int = 4
    phrase_reward: float = 2.0
    hint_reward: float = 1.5
    missing_penalty: float = 4.0
    token_reward: float = 1.2
    base_length: int = 10
    repeat_penalty: float = 4.0
    opening_penalty: float = 1.5


@dataclass(frozen=True)
class _Progress:
    """How far a partial sentence has come. Its worth is the sum of what its phrases have earned and cost."""

    text: str
    unsaid: list[str]  # this and the level, only for an exact goal
    level: float  # the phrases said, and the share that is written of one more
    worth: float
    worth_at_end: float
    worth_after_period: float  # as at the end, unless the period may belong to "Dr." or "3.5"
    worth_after: dict[int, float]  # for the tokens that start or continue an unsaid phrase
    own_tokens: set[int]  # they go on with a phrase or with the claim
    repeats: set[int]  # they would complete a said phrase again


class SentenceGoal:
    """What one item asks of its sentence, which follows the sentences `earlier` and has `room` tokens.

    Args:
        rejected: Wordings to steer away from.
    """

    def __init__(
        self,
        item: ContentItem,
        processor: DyplocProcessor,
        search: SentenceSearch,
        earlier: list[list[int]],
        room: int,
        rejected: Sequence[str] = (),
    ) -> None:
        self.processor, self.search, self.is_exact = processor, search, False
        self.values = required_values(item)
        self.is_spaced = bool(earlier) or processor.text_starts_with_space
        sentences = (text[start:end] for text in rejected for start, end in split_sentences(text))
        self.rejected = [processor.encode_text(sentence, leading_space=self.is_spaced) for sentence in sentences]
        self.openings = {tuple(sentence[:_OPENING_TOKENS]) for sentence in (*earlier, *self.rejected)}
        # A prompt shows hints in brackets, and a model that may open one copies the list.
        shows_brackets = processor.prompt_template is not None and bool(item.expanded_concepts)
        self.bans_brackets = shows_brackets and "(" not in item.source_text
        self._required = item.phrases
        self._rewards = dict.fromkeys(item.expanded_concepts, search.hint_reward)
        self._rewards |= dict.fromkeys(item.phrases, search.phrase_reward)
        self._inside = {phrase: self._spellings(surface_forms(phrase), True) for phrase in self._rewards}
        self._at_start = {
            phrase: self._spellings({form[0].upper() + form[1:] for form in surface_forms(phrase)}, self.is_spaced)
            for phrase in self._rewards
        }
        claim = item.written_claim or ""
        self._claim = [processor.encode_text(claim[start:end]) for start, end in split_sentences(claim)]
        claim_length = sum(map(len, self._claim))
        given = len(processor.encode_text(" ".join(self._rewards)))
        self.natural_length = max(search.base_length + _LENGTH_PER_TOKEN * given, claim_length)
        # Far past any sentence that the model means to finish: it only stops a loop.
        self.max_length = min(int(2 * self.natural_length) + claim_length + 32, room)
        self._seen: dict[Tokens, _Progress] = {}
        self.early_tokens: set[int] = set()  # they would begin what a later sentence is to say

    def exact(self) -> SentenceGoal:
        """The same goal, but a phrase counts only with its numbers and units, and as often as it is listed."""
        goal = copy.copy(self)
        goal.is_exact, goal._seen = True, {}
        return goal

    def _spellings(self, forms: set[str], leading_space: bool) -> list[Tokens]:
        encoded = (self.processor.encode_text(form, leading_space=leading_space) for form in forms)
        return [tuple(ids) for ids in encoded if ids]

    def progress(self, tokens: Tokens) -> _Progress:
        if tokens not in self._seen:
            self._seen[tokens] = self._assess(tokens)
        return self._seen[tokens]

    def _under_way(self, phrase: str, tokens: Tokens) -> Iterator[tuple[Tokens, int]]:
        """Each spelling that the next token could start or continue, and how many of its tokens are written."""
        for form in self._at_start[phrase]:
            if len(tokens) < len(form) and form[: len(tokens)] == tokens:
                yield form, len(tokens)
        for form in self._inside[phrase] if tokens else ():
            for done in range(min(len(form), len(tokens) + 1)):
                if form[:done] == tokens[len(tokens) - done :]:
                    yield form, done

    def _assess(self, tokens: Tokens) -> _Progress:
        text = self.processor.decode_text(tokens)
        unsaid = missing_phrases(self._rewards, text)
        due_values = unsaid_values(self.values, text) if self.is_exact else []
        unsaid += due_values
        earned = sum(reward for phrase, reward in self._rewards.items() if phrase not in unsaid)
        owed = self.search.missing_penalty * sum(phrase in unsaid for phrase in self._required)
        # The penalty falls due as the sentence grows. Charged only at the end, it would keep every beam from ending.
        due = min(1.0, len(tokens) / (_OVERRUN * self.natural_length)) ** 2
        worth, at_end = earned - due * owed, earned - owed
        worth_after: dict[int, float] = {}
        own_tokens = {token for sentence in self._claim for token in _followers(list(tokens[-2:]), sentence)}
        repeats, under_way = set(), 0.0
        for phrase, reward in self._rewards.items():
            for form, done in self._under_way(phrase, tokens):
                if done:
                    own_tokens.add(form[done])
                if phrase in due_values:
                    under_way = max(under_way, done / len(form))
                if phrase in unsaid:
                    share = (
                        (reward + due * self.search.missing_penalty * (phrase in self._required))
                        * (done + 1)
                        / len(form)
                    )
                    worth_after[form[done]] = max(worth_after.get(form[done], worth), worth + share)
                elif done == len(form) - 1:
                    repeats.add(form[done])
        is_closed = SentenceEnd.state(text) is Ending.CLOSED and not own_tokens and not text[-2:-1].isdigit()
        period_closes = SentenceEnd.state(text + ".") is Ending.CLOSED and not text[-1:].isdigit()
        return _Progress(
            text=text,
            unsaid=due_values,
            level=len(self.values) - len(due_values) + under_way,
            worth=at_end if is_closed else worth,
            worth_at_end=at_end,
            worth_after_period=at_end if period_closes else worth,
            worth_after=worth_after,
            own_tokens=own_tokens,
            repeats=repeats,
        )


def required_values(item: ContentItem) -> list[str]:
    """An item's phrases. A value that two keys share is there twice."""
    entities, concepts = (
        Counter(value_of(phrase) for phrase in phrases if parse_boolean(phrase) is None)
        for phrases in (item.entities, item.concepts)
    )
    return list((entities | concepts).elements())


class SentenceLogitsProcessor(LogitsProcessor):
    """Keeps each row to one sentence, and rewards what that sentence's goal asks for.

    Args:
        goals: One for each input. Its beams are consecutive rows.
        start: The position of the sentence's first token.
    """

    def __init__(self, goals: Sequence[SentenceGoal], end: SentenceEnd, start: int) -> None:
        self.goals, self.end, self.start = goals, end, start

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores = scores.clone()
        beams = len(input_ids) // len(self.goals)
        shifts = [(0.0, 0.0)] * len(scores)
        places: list[tuple[int, int]] = []
        changes: list[float] = []
        for row, history in enumerate(input_ids.tolist()):
            goal, tokens = self.goals[row // beams], tuple(history[self.start :])
            if self.end.eos in tokens:
                continue
            now = goal.progress(tokens)
            if goal.bans_brackets:
                scores[row].masked_fill_(self.end.opening_brackets, -torch.inf)
            if len(tokens) < goal.max_length:
                self.end.constrain(scores[row], now.text, goal.is_spaced and not tokens, now.own_tokens)
            else:
                self.end.close(scores[row], now.text, may_add_period=len(tokens) == goal.max_length)
            for_all, for_closers, for_some = self._rewards(goal, tokens)
            shifts[row] = for_all, for_closers
            for token, change in (*for_some, *self._repeat_penalties(goal, tokens, history)):
                places.append((row, token))
                changes.append(change)
        to_all, to_closers = scores.new_tensor(shifts).split(1, 1)
        scores += to_all
        scores[:, self.end.closer_ids] += to_closers
        index = torch.tensor(places, dtype=torch.long, device=scores.device).view(-1, 2)
        return scores.index_put_(index.unbind(1), scores.new_tensor(changes), accumulate=True)

    def _rewards(self, goal: SentenceGoal, tokens: Tokens) -> tuple[float, float, list[tuple[int, float]]]:
        """What all tokens get, what those that close a sentence get beside that, and what single ones get beside both.

        Each token is paid what it promises, and the next step settles the difference with what it delivered.
        """
        now, paid = goal.progress(tokens), 0.0
        if tokens:
            before = goal.progress(tokens[:-1])
            paid = before.worth_after.get(tokens[-1], self._usual_worth(before, tokens[-1]))
        is_short = len(tokens) < goal.natural_length and SentenceEnd.state(now.text) is not Ending.CLOSED
        promised = now.worth + goal.search.token_reward * is_short
        single = {token: worth - self._usual_worth(now, token) for token, worth in now.worth_after.items()}
        single[self.end.eos] = now.worth_at_end - promised
        return promised - paid, now.worth_after_period - now.worth, [*single.items()]

    def _usual_worth(self, progress: _Progress, token: int) -> float:
        return progress.worth_after_period if token in self.end.closers else progress.worth

    def _repeat_penalties(self, goal: SentenceGoal, tokens: Tokens, history: list[int]) -> Iterator[tuple[int, float]]:
        now = goal.progress(tokens)
        # The item's own words are never an echo: a penalty there would garble a name or a figure.
        echoes = {token for text in (history, *goal.rejected) for token in _followers(history[-2:], text) if tokens}
        echoes -= now.own_tokens
        for token in (
            (now.repeats | echoes | (goal.early_tokens - now.own_tokens))
            - now.worth_after.keys()
            - self.end.closers
            - {self.end.eos}
        ):
            yield token, -goal.search.repeat_penalty
        for sentence in goal.rejected:
            if tuple(sentence[:-1]) == tokens:
                yield sentence[-1], -_SAME_AGAIN_PENALTY
        length = len(tokens)
        same = {opening[length] for opening in goal.openings if opening[:length] == tokens != opening}
        for token in same - now.own_tokens:
            yield token, -goal.search.opening_penalty


def _followers(pair: list[int], tokens: list[int]) -> set[int]:
    if len(pair) < 2:
        return set()
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return {third for first, second, third in triples if second == pair[1] and first == pair[0]}
