"""The progress bar of a wait. Importing this package does not import rich."""
