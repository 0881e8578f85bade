"""Quality control: the same few slides, scanned again and again, on control charts."""
