"""cvxEDA: the problem, a structured solver for its warm start, and OSQP."""
