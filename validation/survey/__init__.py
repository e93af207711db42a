"""Random problems with true answers that owe nothing to fpsolve. `validation.error_bars` runs them."""
