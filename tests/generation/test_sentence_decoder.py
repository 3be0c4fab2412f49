import pytest

from hf_plangen.content import parse_outline
from hf_plangen.generation.protocols import Candidate, SentenceRequest, Strategy
from hf_plangen.generation.sentence_decoder import SentenceDecoder
from hf_plangen.verification.entailment import EntailmentScores
from hf_plangen.verification.verifier import Verifier

OUTLINE = parse_outline({"items": [{"claim": "rent 900"}, ["bee", "garden"], ["hue#navy"]]})


class AcceptingModel:
    def score_pairs(self, pairs):
        return [EntailmentScores(1.0, 0.0)] * len(pairs)


class ScriptedBackend:
    """Returns the next text of each request's context, and repeats the last."""

    schedule = (Strategy.DEFAULT, Strategy.CONSTRAINED, Strategy.SAMPLE, Strategy.SAMPLE)

    def __init__(self):
        self.calls = []
        self.seeds = []

    def generate_sentences(self, requests, config):
        self.calls.append((config.strategy, [request.item_index for request in requests]))
        self.seeds.append(config.seed)
        texts = [request.context[min(len(request.failures), len(request.context) - 1)] for request in requests]
        return [text if isinstance(text, Candidate) else Candidate(text, []) for text in texts]


def decode(scripts, rejected_texts=(), **options):
    backend = ScriptedBackend()
    requests = [SentenceRequest(OUTLINE, index, script, rejected_texts) for index, script in scripts.items()]
    sentences = SentenceDecoder(Verifier(AcceptingModel), **options).decode(backend, requests, seed=0)
    return [(sentence.text, sentence.status) for sentence in sentences], backend


def test_passing_candidates_cost_one_attempt():
    sentences, backend = decode({0: ["The rent is 900."], 1: ["Bees love gardens."]})
    assert sentences == [("The rent is 900.", "verified"), ("Bees love gardens.", "elaborated")]
    assert backend.calls == [(Strategy.DEFAULT, [0, 1])]


def test_only_open_requests_are_retried_and_only_missing_phrases_are_forced():
    sentences, backend = decode({0: ["It is 90.", "It is 900."], 1: ["Bees fly.", "Bees love gardens."]})
    assert [text for text, _ in sentences] == ["It is 900.", "Bees love gardens."]
    assert backend.calls == [(Strategy.DEFAULT, [0, 1]), (Strategy.CONSTRAINED, [1]), (Strategy.SAMPLE, [0])]
    assert len(set(backend.seeds)) == 3


@pytest.mark.parametrize("candidate", ["It is 90.", "", Candidate("The rent is 900", [], is_complete=False)])
def test_falls_back_on_the_literal_sentence(candidate):
    assert decode({0: [candidate]})[0] == [("Rent 900.", "literal")]


def test_retry_false_keeps_a_failed_candidate():
    sentences, backend = decode({0: ["It is 90."]}, retry=False)
    assert sentences == [("It is 90.", "failed")]
    assert len(backend.calls) == 1


def test_candidate_cut_by_the_callers_limit_is_not_replaced():
    assert decode({0: [Candidate("The rent", [], is_complete=False, is_final=True)]})[0] == [("The rent", "failed")]


def test_paraphrased_value_ranks_between_the_typed_value_and_the_literal_sentence():
    assert decode({2: ["It is dark blue.", "It is navy."]})[0] == [("It is navy.", "verified")]
    assert decode({2: ["It is dark blue."]})[0] == [("It is dark blue.", "verified")]
    assert decode({2: ["It is dark blue."]}, require_phrases=True)[0] == [("The hue is navy.", "literal")]


def test_rejected_wording_is_used_only_if_nothing_else_passes():
    assert decode({0: ["It is 900.", "We pay 900."]}, ["It is 900."])[0] == [("We pay 900.", "verified")]
    assert decode({0: ["It is 900.", "We pay 90."]}, ["It is 900."])[0] == [("It is 900.", "verified")]
