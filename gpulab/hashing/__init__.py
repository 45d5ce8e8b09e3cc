"""Hashes against a target: the check, and the search for a block header's nonce."""
