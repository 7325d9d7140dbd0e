"""Find every identifier, ask an analyzer about it, and describe the answer."""
