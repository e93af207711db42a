"""Formulas: their parser, algebra, evaluation and interval bounds, and the tracing of callables."""
