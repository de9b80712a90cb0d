"""All that depends on CPython's insides: its C API, private names, signals and thread start-up."""
