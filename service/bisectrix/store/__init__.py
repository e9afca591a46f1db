"""What is kept in SQLite. Each module takes the one Database."""
