"""``@task``, and the functions that scripts call beside their tasks, such as ``de.wait``."""
