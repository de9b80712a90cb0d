"""The sections of compiled.py."""
