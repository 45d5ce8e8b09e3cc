"""Hashes on words, and what it takes to write one. `search` and the panel take any of them."""

from gpulab.compiler.word_flow import branch, repeat
from gpulab.compiler.words import Word, halved, joined
from gpulab.hashing.chains import Chain, Either
from gpulab.hashing.primitives.blake import blake512
from gpulab.hashing.primitives.bmw import bmw512
from gpulab.hashing.primitives.groestl import groestl512
from gpulab.hashing.primitives.jh import jh512
from gpulab.hashing.primitives.keccak import keccak512
from gpulab.hashing.primitives.sha256 import double_sha256, sha256
from gpulab.hashing.primitives.skein import skein512
from gpulab.hashing.quark import quark

__all__ = [
    "Chain",
    "Either",
    "Word",
    "blake512",
    "bmw512",
    "branch",
    "double_sha256",
    "groestl512",
    "halved",
    "jh512",
    "joined",
    "keccak512",
    "quark",
    "repeat",
    "sha256",
    "skein512",
]
