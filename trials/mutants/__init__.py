"""Mutation testing of the policy crate."""
