# Task is a Python class, so that it can be generic. A method call makes a copy of it.
