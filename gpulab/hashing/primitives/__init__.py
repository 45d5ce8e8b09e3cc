"""Hashes on words. But for SHA-256's own, each takes and gives little-endian 32-bit words."""
