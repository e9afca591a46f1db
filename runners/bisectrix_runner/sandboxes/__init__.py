"""Where runs happen: Docker, bubblewrap or, if its owner asks, the bare machine."""
