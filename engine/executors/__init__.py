"""What runs ready ops: thread pools, the serial and shuffle modes, and GPU streams."""
