"""The pure core: judges runs and decides what to run next. No I/O and no clock."""
