"""Lets plain arrays and other mutable objects serve as the targets of ops."""
