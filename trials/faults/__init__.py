"""The trial of faults and load."""
