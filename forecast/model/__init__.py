"""The models that fill the outlook. Only a refit imports them."""
