"""Step 1 of reading a report: splits its text into prose and blocks of code or output."""
