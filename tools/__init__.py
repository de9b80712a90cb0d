"""The ``depengine`` command."""
