"""The pages. Each can be read, and each form sent, without JavaScript."""
