"""The service over HTTP: REST for bots, pages for people, and who may use them."""
