"""Features to heads and scores. `description`, `binding` and `splits` import no torch."""
