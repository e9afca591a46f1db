"""What this machine has: cores, memory and GPUs."""
