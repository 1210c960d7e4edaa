"""Where a tile's elements lie, in shared memory and in registers."""
