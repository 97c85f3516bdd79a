"""Factors, constraints, expressions and feasible points."""
