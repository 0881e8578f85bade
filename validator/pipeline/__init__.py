"""The jobs, each of which is an order of stages and holds none of their logic."""
