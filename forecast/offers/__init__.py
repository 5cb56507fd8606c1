"""What there is to buy. Each way to buy is one module that yields offers, and `market.py` lists them."""
