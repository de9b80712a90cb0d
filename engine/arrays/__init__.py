"""Makes plain arrays, and other mutable objects, into targets."""
