"""How a flow behaves far out: which integrals are finite, and where a first box must lie."""
