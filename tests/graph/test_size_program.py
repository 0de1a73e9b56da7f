from pdrt.graph import dims
from pdrt.graph.size_program import size_program


def test_a_program_gives_the_same_sizes_before_and_after_it_becomes_bytecode():
    a, b = dims.symbol("a"), dims.symbol("b")
    items = [a * b + 3, (dims.maximum(a, b), (a + 1) // 2, "')\\nimport os"), 7]
    evaluate = size_program(items, [a.atom, b.atom]).evaluator()
    for x in range(20):
        assert evaluate(x, 5) == (5 * x + 3, (max(x, 5), (x + 1) // 2, "')\\nimport os"), 7)
