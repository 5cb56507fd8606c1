"""Credentials, whose they are, and the clients that are signed in with them."""
