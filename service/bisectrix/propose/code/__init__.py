"""Step 2: finds the code in the blocks, and chooses the reproducer. It calls `repair` on each."""
