"""Records one run of a script for ``depengine verify``."""
