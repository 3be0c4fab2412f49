from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen import InputError
from hf_plangen.models.ggp import corpus_graph
from hf_plangen.models.ggp.corpus_graph import CorpusGraph
from hf_plangen.models.ggp.name_hashes import hash_name
from hf_plangen.models.ggp.phrase_nodes import links

WORDS = ["ant", "bee", "cat", "dog", "eel"]
plan_lists = st.lists(
    st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), min_size=1, max_size=3), min_size=1, max_size=6
)


def counts_of(graph, phrases, level=0):
    """source x target x (within a group, across a boundary)."""
    return np.expm1(3 * graph.subgraph(phrases)[0][..., [4 + level, 6 + level]]).round()


@given(plan_lists)
def test_it_counts_consecutive_phrases_across_chunks(plans):
    expected = Counter(
        (first, second, int(at != then))
        for plan in plans
        for (at, first), (then, second) in pairwise((at, phrase) for at, group in enumerate(plan) for phrase in group)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus_graph, "_PLANS_PER_CHUNK", 2)
        graph = CorpusGraph.from_plans(iter(plans))
    assert counts_of(graph, WORDS).tolist() == [[[expected[a, b, 0], expected[a, b, 1]] for b in WORDS] for a in WORDS]


@given(plan_lists)
def test_a_training_row_sees_the_graph_of_the_other_rows(plans):
    whole, others = CorpusGraph.from_plans(plans), CorpusGraph.from_plans(plans[2:])
    for found, expected in zip(whole.subgraph(WORDS, plans[:2]), others.subgraph(WORDS), strict=True):
        assert np.allclose(found, expected, atol=1e-5)


def test_the_plan_of_a_held_out_row_changes_nothing():
    graph = CorpusGraph.from_plans([[["ant", "bee", "cat"]]])
    assert np.array_equal(graph.subgraph(WORDS, [[["ant", "bee"]]])[0], graph.subgraph(WORDS)[0])


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        (["colour#red", "size#M"], ["colour#teal", "size#XL"]),
        (["red onions", "2 cups rye flour"], ["Spanish onion", "flour"]),
        (["Lee | birthPlace | Oslo", "Lee | job | cook"], ["Kim | birthPlace | Seoul", "Kim | job | vet"]),
    ],
)
def test_an_unseen_phrase_backs_off(seen, unseen):
    graph = CorpusGraph.from_plans([[seen]])
    assert not counts_of(graph, unseen).any()
    assert counts_of(graph, unseen, level=1)[..., 0].tolist() == [[0, 1], [0, 0]]
    assert graph.mean_position(unseen[0]) < graph.mean_position("nothing like it") < graph.mean_position(unseen[1])


def test_rare_phrases_can_be_dropped():
    graph = CorpusGraph.from_plans([[["eel", "ant", "bee"]], [["ant"], ["bee"]]], min_count=2)
    assert "eel" not in graph.names
    assert counts_of(graph, ["eel", "ant", "bee"]).sum(-1).tolist() == [[0, 0, 0], [0, 0, 2], [0, 0, 0]]


def test_phrases_that_share_an_entity_are_linked():
    found = links(["Lee | birthPlace | Oslo", "Oslo | country | Norway", "Lee | job | cook"])
    assert np.argwhere(found[..., 0]).tolist() == [[0, 2], [2, 0]]
    assert np.argwhere(found[..., 1]).tolist() == [[0, 1]]


@pytest.mark.parametrize("plans", [[], [[["ant", "🙂"], ["颜色#蓝色", "two\nlines"]]]])
def test_it_is_saved_whole(plans, tmp_path):
    graph, phrases = CorpusGraph.from_plans(plans), ["ant", "🙂", "颜色#蓝色", "two\nlines"]
    graph.save(tmp_path / "graph")
    loaded = CorpusGraph.load(tmp_path / "graph")
    assert [*map(hash_name, loaded.names)] == [*map(hash_name, graph.names)]
    assert b"ant" not in (tmp_path / "graph").read_bytes()
    loaded.save(tmp_path / "again")
    assert CorpusGraph.load(tmp_path / "again").names == loaded.names
    assert all(map(np.array_equal, loaded.subgraph(phrases), graph.subgraph(phrases), strict=True))


def test_a_damaged_or_newer_file_and_a_flat_plan_are_errors(tmp_path, monkeypatch):
    path = tmp_path / "graph"
    with monkeypatch.context() as patch:
        patch.setattr(corpus_graph, "GRAPH_FORMAT", 3)
        CorpusGraph.from_plans([[WORDS]]).save(path)
    with pytest.raises(InputError, match="format 1 or 2, found 3"):
        CorpusGraph.load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        CorpusGraph.load(path)
    with pytest.raises(InputError, match="plan 1: expected groups"):
        CorpusGraph.from_plans([[WORDS], WORDS])
