"""Read from a node's source whether it takes what `interrupt()` returns for true or false.

It only decides which way of answering a panel offers first. A function whose source is not at hand
tells nothing.
"""

import ast
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from lgkit._introspect import codes_in, names_in, walk

_TO_A_FUNCTION = ("func", "afunc", "coroutine", "bound", "tool", "function", "wrapped", "call")


def uses_as_bool(action: Any, bools: frozenset[str]) -> Iterator[bool]:
    """Yield the verdict on each call of `interrupt`. `bools` are the keys declared `bool`."""
    for part in walk(action, lambda _holder, link, _part: link in _TO_A_FUNCTION):
        if isinstance(part, FunctionType):
            yield from _verdicts(part.__code__, part.__code__.co_filename, bools)


@lru_cache(256)
def _verdicts(code: CodeType, _file: str, bools: frozenset[str]) -> tuple[bool, ...]:
    """The file is part of the cache's key, since equal code may come from two cells."""
    if "interrupt" not in (*names_in(code), *code.co_freevars):
        return ()
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return ()
    spans = {span for each in codes_in(code) for span in each.co_positions()}
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def is_bool(value: ast.AST) -> bool:
        """Tell whether an expression, or the variable that it is given to, is used as a bool."""
        match parents[value]:
            case ast.Assign(targets=[ast.Name(name)]) | ast.NamedExpr(target=ast.Name(name)):
                scope = parents[value]
                while scope in parents and not hasattr(scope, "decorator_list"):
                    scope = parents[scope]
                uses = [(use, parents[use]) for use in ast.walk(scope) if _reads(use, name)]
                uses.append((parents[value], parents[parents[value]]))
                is_text = any(_takes_more_than_a_bool(*use) for use in uses)
                return not is_text and any(_takes_a_bool(*use, bools) for use in uses)
        return _takes_a_bool(value, parents[value], bools)

    return tuple(
        is_bool(node)
        for node in parents
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] == "interrupt"
        and any(span[1::2] == (node.end_lineno, node.end_col_offset) for span in spans)
    )


def _reads(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)


def _takes_a_bool(value: ast.AST, user: ast.AST, bools: frozenset[str]) -> bool:
    match user:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is value
        case ast.UnaryOp(ast.Not()) | ast.Call(ast.Name("bool")):
            return True
        case ast.AnnAssign(annotation=ast.Name("bool")):
            return True
        case ast.Compare(comparators=[ast.Constant(bool())]):
            return True
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return any(v is value and getattr(k, "value", None) in bools for k, v in pairs)
    return False


def _takes_more_than_a_bool(value: ast.AST, user: ast.AST) -> bool:
    """`if reply:` may only ask whether there is any text, as other uses of it then show."""
    is_stored = isinstance(user, ast.Dict | ast.List | ast.Tuple | ast.Return | ast.FormattedValue)
    is_tested = isinstance(user, ast.BoolOp) or _takes_a_bool(value, user, frozenset())
    return not (is_stored or is_tested or isinstance(value, ast.Assign))
