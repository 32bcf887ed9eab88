"""The project's own 64-bit hash. Splits, ties and draws rest on it, so it must never change."""

import numpy as np

from c2c_fast.kernels import Array, kernel

_FEW_KEYS = 1 << 13


def mix(keys: Array) -> Array:
    """Scramble unsigned 64-bit keys with the SplitMix64 finaliser."""
    out = np.empty(len(keys), np.uint64)
    _mix_all(keys, out)
    return out


def uniform(keys: Array, seed: int, purpose: str) -> Array:
    """Map keys to numbers in [0, 1), independently for each seed and purpose."""
    words = np.frombuffer(f"{purpose}:{int(seed)}".encode(), np.uint8)
    salt = hash_texts(words, np.array([0, len(words)]))
    return (mix(keys ^ salt) >> np.uint64(11)) * 2.0**-53


def distinct_keys(keys: Array) -> Array:
    """Tell equal keys apart, by how many of them came before."""
    ordered = np.sort(keys)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    if is_new.all():
        return keys
    position, distinct = np.arange(len(keys)), keys.copy()
    n_before = position - np.maximum.accumulate(position * is_new)
    distinct[np.argsort(keys)] += n_before.astype(np.uint64)
    return distinct


def hash_texts(text: Array, start: Array) -> Array:
    """Hash each segment of a byte array."""
    out = np.empty(len(start) - 1, np.uint64)
    _hash_texts(text, start, out)
    return out


@kernel
def _mix(key: np.uint64) -> np.uint64:
    key += np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def _mix_all(keys: Array, out: Array) -> None:
    for row in range(len(keys)):
        out[row] = _mix(keys[row])


@kernel
def _hash_texts(text: Array, start: Array, out: Array) -> None:
    for row in range(len(out)):
        key = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for position in range(start[row], start[row + 1]):
            key = (key ^ np.uint64(text[position])) * np.uint64(0x100000001B3)
        out[row] = _mix(key)


@kernel
def fold_columns(words: Array, keys: Array) -> None:
    """Mix each row of a matrix of 64-bit words into its key."""
    for row in range(len(keys)):
        for column in range(words.shape[1]):
            keys[row] = _mix(keys[row] ^ words[row, column])


@kernel
def fold_sets(start: Array, members: Array, keys: Array) -> None:
    """Mix each row's set into its key, whatever the order of its members."""
    for row in range(len(keys)):
        for position in range(start[row], start[row + 1]):
            keys[row] += _mix(np.uint64(members[position]))
        keys[row] = _mix(keys[row])


def _table_size(n_keys: int) -> int:
    """Leave a table that fits in the cache mostly empty, since each collision stalls a search."""
    return (8 if n_keys < _FEW_KEYS else 2) << n_keys.bit_length()


def index_keys(keys: Array) -> Array:
    """Build an open-addressing table that holds the first position of each key."""
    table = np.full(_table_size(len(keys)), -1, np.int32)
    _insert(keys, table)
    return table


@kernel
def _probe(key: np.uint64, keys: Array, table: Array) -> np.uint64:
    mask = np.uint64(len(table) - 1)
    slot = (key >> np.uint64(20)) & mask
    while table[slot] >= 0 and keys[np.uint32(table[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _insert(keys: Array, table: Array) -> None:
    for position in range(len(keys) - 1, -1, -1):
        table[_probe(keys[position], keys, table)] = position


@kernel
def find_keys(wanted: Array, keys: Array, table: Array, n_spare: int, out: Array) -> None:
    """Write the first position of each wanted key. An unknown one gets -1, or a spare position.

    Those follow the keys' own, and their number is a power of two.
    """
    for row in range(len(wanted)):
        found = table[_probe(wanted[row], keys, table)]
        spare = len(keys) + (np.int64(wanted[row] >> np.uint64(40)) & (n_spare - 1))
        out[row] = spare if found < 0 and n_spare else found


@kernel
def look_up(table: Array, index: Array, out: Array) -> None:
    """Write the table's entry at each index, or its last one if the index is outside it."""
    last = np.uint64(len(table) - 1)
    for row in range(len(index)):
        out[row] = table[min(np.uint64(index[row]), last)]


def number_keys(keys: Array, within: Array | None = None) -> tuple[Array, Array]:
    """Number hashes, each `within` a small integer, as they first come. Also return where."""
    number, first = np.empty(len(keys), np.int32), np.empty(0, np.int32)
    within = number[:0] if within is None else within.astype(np.int32, copy=False)
    seen, n_seen, n_done = np.empty(0, np.uint64), 0, 0
    while n_done < len(keys):  # Most columns have few values, so the table starts small.
        room = min(max(8 * n_seen, _FEW_KEYS - 1), len(keys))
        table = np.full(_table_size(room), -1, np.int32)
        _insert(seen, table)
        seen = np.append(seen, np.empty(room - n_seen, np.uint64))
        first = np.append(first, np.empty(room - n_seen, np.int32))
        n_done, n_seen = _number(keys, within, table, seen, n_done, n_seen, number, first)
    return number, first[:n_seen]


@kernel
def _number(
    keys: Array,
    within: Array,
    table: Array,
    seen: Array,
    n_done: int,
    n_seen: int,
    number: Array,
    first: Array,
) -> tuple[int, int]:
    """Go on until `seen` is full, and return the new `n_done` and `n_seen`."""
    for row in range(np.uint64(n_done), np.uint64(len(keys))):
        key = _mix(keys[row] + np.uint64(within[row] if len(within) else 0))
        slot = _probe(key, seen, table)
        if table[slot] < 0:
            if n_seen == len(seen):
                return np.int64(row), n_seen  # type: ignore[return-value]
            seen[n_seen], first[n_seen], table[slot] = key, row, n_seen
            n_seen += 1
        number[row] = table[slot]
    return len(keys), n_seen
