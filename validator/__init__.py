"""Scanner validation for pathology foundation models."""
