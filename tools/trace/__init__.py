"""Reads traces, and says why a program was not faster."""
