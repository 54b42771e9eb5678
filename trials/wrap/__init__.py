"""The trial of `pinfold wrap` with real agents."""
