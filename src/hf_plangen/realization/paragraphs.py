"""The plan above the sentences: which items of a long outline share a paragraph, and the paragraphs' order."""

from collections.abc import Callable

import numpy as np
lazy from scipy import sparse
lazy from sklearn.cluster import ward_tree

from ..content import Outline

# Up to this many items are one paragraph.
MAX_UNBROKEN = 16
_SMALLEST, _LARGEST = 3, 7


def needs_paragraphs(outline: Outline) -> bool:
    return outline.paragraphs is None and len(outline.items) > MAX_UNBROKEN


def with_paragraphs(outline: Outline, vectors_of: Callable[[list[str]], np.ndarray]) -> Outline:
    """Free items are grouped by topic, and the topic nearest to the title comes first.

    Pinned items keep their order, and break where the topic changes.
    """
    texts = [", ".join(sorted(item.source_text.split("\n"))) for item in outline.items]
    # Sorted, so that not even rounding depends on the input's order.
    by_text = sorted(range(len(texts)), key=texts.__getitem__)
    found = vectors_of([outline.title or texts[by_text[0]], *(texts[item] for item in by_text)]).astype(float)
    found -= found[1:].mean(0)  # what all the items share tells nothing of their topics
    found /= np.linalg.norm(found, axis=1, keepdims=True).clip(1e-9)
    title, vectors = found[0], found[1:][np.argsort(by_text)]
    order = outline.order or [None]
    gap, pinned = order.index(None) if None in order else len(order), set(order)
    free = [item for item in by_text if item not in pinned]
    pieces = [*_split(order[:gap], vectors), *_split(free, vectors, title), *_split(order[gap + 1 :], vectors)]
    return outline.model_copy(update={"paragraphs": _without_scraps(pieces, vectors)})


def _split(items: list, vectors: np.ndarray, title: np.ndarray | None = None) -> list[list[int]]:
    """The largest branches of Ward's tree that fit in a paragraph. With no `title`, only neighbours may join."""
    if len(items) <= _LARGEST:
        return [items] * bool(items)
    own = vectors[items]
    chain = sparse.eye_array(len(items), k=1) if title is None else None
    joins = ward_tree(own, connectivity=chain)[0].tolist()
    members = [[place] for place in range(len(items))]
    for first, second in joins:
        members.append(members[first] + members[second])

    def turn(node: int) -> float:
        return min(members[node]) if title is None else -float(own[members[node]].mean(0) @ title)

    pieces, waiting = [], [len(members) - 1]
    while waiting:
        if len(members[node := waiting.pop()]) <= _LARGEST:
            pieces.append([items[place] for place in sorted(members[node])])
        else:
            waiting += sorted(joins[node - len(items)], key=turn, reverse=True)
    return pieces


def _without_scraps(pieces: list[list[int]], vectors: np.ndarray) -> list[list[int]]:
    """A piece that is too small joins the neighbour that is more like it."""
    place = 0
    while place < len(pieces):
        if len(pieces[place]) >= _SMALLEST:
            place += 1
            continue
        neighbours = [other for other in (place - 1, place + 1) if 0 <= other < len(pieces)]
        roomy = [other for other in neighbours if len(pieces[other]) <= _LARGEST] or neighbours
        likeness = {other: vectors[pieces[other]].mean(0) @ vectors[pieces[place]].mean(0) for other in roomy}
        place = min(place, max(likeness, key=likeness.__getitem__))
        pieces[place : place + 2] = [pieces[place] + pieces[place + 1]]
    return pieces
