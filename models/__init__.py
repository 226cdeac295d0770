"""Arrays in, arrays out: cvxEDA, features, PhGP, φ and artifacts."""

from eccrine.models.eda.cvxeda.decomposer import Decomposition, SolveError, decompose

__all__ = ["Decomposition", "SolveError", "decompose"]
