"""Pinfold beside its peers, in turns, in one run."""
