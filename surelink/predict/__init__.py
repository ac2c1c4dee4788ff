"""`surelink predict`: the overhead and delay that a leak budget would give on a capture."""
