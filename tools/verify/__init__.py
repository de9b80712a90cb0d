"""``depengine verify``: compares runs of a script in several orders."""
