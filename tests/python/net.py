"""Builds a graph by calls, for the tests whose graphs are too long or too random to list node by node."""

from conftest import make_model, node


class Net:
    """`net("Add", "x", array)` adds a node, and returns the name of its result. What is not a name becomes a weight."""

    def __init__(self, **inputs):
        self.inputs, self.nodes, self.weights = inputs, [], {}

    def constant(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def __call__(self, op, *operands, outputs=1, **attributes):
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        results = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(op, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def contrib(self, op, *operands, **attributes):
        return self(op, *operands, domain="com.microsoft", **attributes)

    def model(self, *outputs):
        """By default its outputs are the last node's."""
        return make_model(self.nodes, self.inputs, outputs, self.weights)
