"""Groups the releases by what their steps did, and picks one group as the bug. See `order.py`."""
