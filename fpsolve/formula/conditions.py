"""Conditions in formulas. Each is worth 0 or 1, and is a step or a product of steps, which can switch off a factor."""

from fpsolve.formula.algebra import HALF, ONE, ZERO, Node, call, number

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def compared(left: Node, relation: str, right: Node) -> Node:
    """Return the condition that `left` stands in one of the `COMPARISONS` to `right`."""
    if relation in ("==", "!="):
        differs = call("step", call("abs", left - right), ZERO)
        return differs if relation == "!=" else negated(differs)
    return call("step", left - right if ">" in relation else right - left, number("=" in relation))


def negated(condition: Node) -> Node:
    if condition.kind == "step":
        return call("step", -condition.args[0], ONE - condition.args[1])
    return compared(condition, "<", HALF)


def either(first: Node, second: Node) -> Node:
    return compared(first + second, ">", HALF)


def is_condition(node: Node) -> bool:
    """Return whether the form of an expression shows that it is 0 or 1."""
    if node.kind == "power":  # the product of a condition with itself
        return is_condition(node.args[0]) and (node.args[1].exact or 0) > 0
    if node.kind == "product":
        return all(map(is_condition, node.args))
    return (node.args[1] if node.kind == "step" else node) in (ZERO, ONE)
