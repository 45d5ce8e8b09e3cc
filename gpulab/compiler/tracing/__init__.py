"""Follows a function's bytecode with stand-ins for its arguments, and records a `Program`."""
