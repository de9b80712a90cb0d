"""``@task``, and the other calls of scripts."""
