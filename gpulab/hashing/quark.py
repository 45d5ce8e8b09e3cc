"""Quark: nine hashes in a row, three of them chosen by a bit of the one before."""

from gpulab.hashing.chains import Chain, Either
from gpulab.hashing.primitives.blake import blake512
from gpulab.hashing.primitives.bmw import bmw512
from gpulab.hashing.primitives.groestl import groestl512
from gpulab.hashing.primitives.jh import jh512
from gpulab.hashing.primitives.keccak import keccak512
from gpulab.hashing.primitives.skein import skein512

quark = Chain(
    blake512,
    bmw512,
    Either(8, groestl512, skein512),
    groestl512,
    jh512,
    Either(8, blake512, bmw512),
    keccak512,
    skein512,
    Either(8, keccak512, jh512),
    name="quark",
)
