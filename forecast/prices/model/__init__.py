"""The models that forecast prices and spikes. Queries import only `output`; the rest is for a refit."""
