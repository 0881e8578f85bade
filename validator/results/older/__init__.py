"""What earlier releases stored, in today's terms. Nothing else knows their formats."""
