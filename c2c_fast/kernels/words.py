"""Cut text into hashed words, word pairs and character n-grams.

Saved models hold these hashes, so the rules must never change.
"""

from typing import Any

import numpy as np

from c2c_fast.kernels import Array, kernel

# From here on lie the scripts whose single signs are words: Chinese, Japanese and Korean.
_FIRST_IDEOGRAPH = 0x2E80
_SPACE = np.uint64(32)
_TRIGRAM, _BIGRAM = np.uint64(2**63 - 1), np.uint64(2**42 - 1)
_SIGN_BITS, _ODD = np.uint64(21), np.uint64(0x9E3779B97F4A7C15)


@kernel
def _scramble(key: np.uint64) -> np.uint64:
    key = (key ^ (key >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return key ^ (key >> np.uint64(29))


@kernel
def _is_in_word(sign: Any) -> Any:
    if sign < 0x80:  # + and # belong to words, for C++ and C#.
        return 97 <= sign <= 122 or 48 <= sign <= 57 or sign == 43 or sign == 35
    is_mark = sign < 0xC0 or sign == 0xD7 or 0x2000 <= sign < 0x2C00 or 0x3000 <= sign < 0x3005
    is_mark |= 0x3008 <= sign < 0x3021 or sign == 0x30FB or sign == 0xFEFF or sign == 0xFFFD
    return not (is_mark or sign == 0x60C or sign == 0x61F or sign == 0x964)


@kernel
def hash_words(text: Array, byte_start: Array, start: Array, keys: Array) -> None:
    """Write the hashes of each segment of lower-case UTF-8, and their boundaries.

    The n-grams have 3 and 4 signs, and a space at a word's ends; ideographs count alone and in
    pairs too. `keys` needs room for two per byte, and two per row.
    """
    n_keys = start[0] = 0
    for row in range(len(byte_start) - 1):
        at, end = byte_start[row], byte_start[row + 1]
        length, last_three, word, word_before = 0, _SPACE, np.uint64(0), np.uint64(0)
        while at <= end:
            sign = np.int64(text[at]) if at < end else 32
            at += 1
            if sign >= 0xC0:
                n_more = 1 + (sign >= 0xE0) + (sign >= 0xF0)
                sign &= 0x3F >> n_more
                for _ in range(n_more):
                    sign = sign << 6 | text[at] & 0x3F
                    at += 1
            is_in_word = _is_in_word(sign)
            if not (is_in_word or length):
                continue
            own = np.uint64(sign) if is_in_word else _SPACE
            length += 1
            if length > 2:
                keys[n_keys] = _scramble(_scramble(last_three) * _ODD + own)
                n_keys += 1
            last_three = (last_three << _SIGN_BITS | own) & _TRIGRAM
            if length > 1:
                keys[n_keys] = _scramble(last_three * _ODD)
                n_keys += 1
            if is_in_word:
                word = _scramble(word * _ODD + own)
                if sign >= _FIRST_IDEOGRAPH:
                    keys[n_keys] = _scramble(own * _ODD)
                    keys[n_keys + 1] = _scramble((last_three & _BIGRAM) * _ODD)
                    n_keys += 2
                continue
            keys[n_keys] = _scramble(word * _ODD)
            n_keys += 1
            if word_before:
                keys[n_keys] = _scramble(word_before * _ODD * _ODD + word)
                n_keys += 1
            length, last_three, word, word_before = 0, _SPACE, np.uint64(0), word
        start[row + 1] = n_keys


@kernel
def sum_squares(start: Array, ids: Array, weight: Array, out: Array) -> None:
    """Add the squared weights of each row's tokens."""
    for row in range(len(out)):
        total = 0.0
        for token in ids[start[row] : start[row + 1]]:
            total += weight[token] ** 2
        out[row] += total
