"""What is under test: an encoder with its tiling and heads, or a closed product."""
