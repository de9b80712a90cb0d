"""Lanes run ready ops."""
