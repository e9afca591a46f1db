"""Views of a job that the terminal, the pages and the bots share."""
