"""Make every *mutant* of a solution: a copy with one small change, as a slip would make it.

They come in the order of the source, and none is left out, so there is nothing random to seed.
"""

import ast
import copy

_OPERATORS = {
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt, ast.Eq],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt, ast.Eq],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
_NAMES = {"min": "max", "max": "min", "any": "all", "all": "any"}
_DROPPED = (
    ast.Expr,
    ast.Assert,
    ast.Assign,
    ast.AnnAssign,
    ast.Return,
    ast.Raise,
    ast.If,
    ast.While,
    ast.For,
)


def mutants(solution):
    """Yield each change as `"old → new"`, with the source that has it."""
    tree, seen = ast.parse(solution), set()
    seen.add(ast.unparse(tree))
    for node, label in _nodes(tree):
        for new in _changes(node):
            # With this memo, the copy has `new` wherever the tree has `node`.
            source = ast.unparse(ast.fix_missing_locations(copy.deepcopy(tree, {id(node): new})))
            if source not in seen:
                seen.add(source)
                yield f"{_head(label)} → {_head(copy.deepcopy(label, {id(node): new}))}", source


def _nodes(parent):
    """Yield each node, with the one that names it: a constant is named by what is around it."""
    for node in ast.iter_child_nodes(parent):
        yield node, parent if isinstance(node, ast.Constant | ast.Name) else node
        if not isinstance(node, ast.JoinedStr):
            yield from _nodes(node)


def _head(node):
    return ast.unparse(node).splitlines()[0]


def _but(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _without_each(node, *fields):
    for index in range(len(getattr(node, fields[0]))):
        kept = {f: [x for i, x in enumerate(getattr(node, f)) if i != index] for f in fields}
        yield _but(node, **kept)


def _changes(node):
    if isinstance(node, _DROPPED):
        yield ast.Pass()
    match node:
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + step) for step in (-1, 1))
        case ast.Constant(value=None):
            yield from map(ast.Constant, (False, True))
        case ast.Constant(value=str()) | ast.JoinedStr():
            yield ast.Constant("other")
        case ast.Name(id=name, ctx=ast.Load()) if name in _NAMES:
            yield ast.Name(_NAMES[name], ast.Load())
        case ast.Compare(ops=ops, comparators=[*others, last]):
            for index, op in enumerate(ops):
                for other in _OPERATORS[type(op)]:
                    yield _but(node, ops=[*ops[:index], other(), *ops[index + 1 :]])
            if others:
                yield ast.Compare(node.left, ops[:-1], others)
                yield ast.Compare(others[0], ops[1:], [*others[1:], last])
        case ast.BoolOp(op=op):
            yield _but(node, op=ast.Or() if isinstance(op, ast.And) else ast.And())
            yield from node.values
        case ast.BinOp():
            yield from (node.left, node.right, _but(node, left=node.right, right=node.left))
        case ast.UnaryOp() | ast.Subscript(slice=ast.Slice()):
            yield node.operand if isinstance(node, ast.UnaryOp) else node.value
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.If():
            yield _but(node, test=ast.Constant(True))
        case ast.While():
            yield ast.If(node.test, node.body, [])
        case ast.comprehension():
            yield from _without_each(node, "ifs")
        case ast.List() | ast.Tuple() if isinstance(node.ctx, ast.Load):
            yield from _without_each(node, "elts")
        case ast.Dict():
            yield from _without_each(node, "keys", "values")
        case ast.Call(func=function):
            yield from _without_each(node, "keywords")
            if isinstance(function, ast.Attribute):  # Such as .lower(), or one edge of a chain.
                yield function.value
