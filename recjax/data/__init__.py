"""Events on the host: raw ids, files, splits and named data sets. Nothing here imports JAX."""
