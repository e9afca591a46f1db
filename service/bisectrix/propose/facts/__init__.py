"""Step 3: reads the error, the package, its good and bad versions, and the environment."""
