"""From the blocks that walkers send to a finished table."""
