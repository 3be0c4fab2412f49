"""One-way hashes of the corpus graph's names, so that a saved checkpoint holds no readable training phrase."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

# No name has a colon. A hashed node is `sha:NAME`, or `sha:NAME:KIND:VALUE` if it stands for a value.
HASH_PREFIX = "sha:"
HASH_BYTES = 8


@lru_cache(maxsize=2**16)
def hash_name(name: str) -> str:
    """Hash a node's name or a value. One that is hashed already keeps its hash."""
    if name.startswith(HASH_PREFIX):
        return name[: len(HASH_PREFIX) + 2 * HASH_BYTES]
    return HASH_PREFIX + hashlib.blake2b(name.encode(), digest_size=HASH_BYTES).hexdigest()


def format_hashed_node(name_hash: bytes, kind: int, value_hash: bytes) -> str:
    return f"{HASH_PREFIX}{name_hash.hex()}" + (f":{kind}:{value_hash.hex()}" if kind else "")


def get_hash_bytes(name: str) -> bytes:
    return bytes.fromhex(hash_name(name).removeprefix(HASH_PREFIX))


class HashedSet(frozenset[str]):
    """Readable or hashed values, which `in` finds either way."""

    def __init__(self, values: Iterable[str]) -> None:
        self._hashes = frozenset(map(hash_name, self))

    def __contains__(self, value: object) -> bool:
        return isinstance(value, str) and hash_name(value) in self._hashes
