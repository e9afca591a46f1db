"""What a runner does: build environments and execute tasks in sandboxes. Internal."""
