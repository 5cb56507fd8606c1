"""A job of several phases, costed item by item under each way to buy."""
