"""The programs that scaling.py runs. Each takes its size as its only argument."""
