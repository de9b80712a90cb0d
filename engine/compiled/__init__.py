"""Compiles a captured graph, so that a launch is one op and its steps bypass the scheduler.

A *step* is one captured op. A launch runs all the steps a given number of times, and each of those
passes is a *repeat*. A *native* step runs without the GIL, and a *Python* step takes the GIL.
"""
