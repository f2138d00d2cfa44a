"""Step through one function's instructions, taking every branch.

The instructions are read from top to bottom, with a stack of values as in Python's own interpreter.
Where two paths meet, the stack and each variable hold whatever either path brings. A function with
a loop is read again until nothing new turns up.

All that differs between versions of Python is in this module. An instruction that it does not know
takes and leaves as many values as `dis.stack_effect` says, and those it leaves are UNKNOWN.
"""

import builtins
import dis
import opcode
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest
from types import CodeType
from typing import Any

from lgkit._analysis.bytecode.values import (
    NOTHING,
    STATE,
    UNKNOWN,
    Built,
    Closure,
    Known,
    Value,
    attribute,
    contents,
    is_collection,
    items,
    known,
    text_of,
    union,
)
from lgkit.types import Command

IS_KNOWN_PYTHON = sys.version_info[:2] <= (3, 15)
"""Whether this module has been tested on the running Python. A later one may reuse an instruction
for something else, so its code is not read at all."""

_MOST_PASSES = 4
_LOOP_SLOTS = 2 if sys.version_info >= (3, 15) else 1
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_NO_NEXT = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACK")
_NO_RESULT = ("POP_", "STORE_", "DELETE_", "JUMP_", "END_FOR", "NOP", "NOT_TAKEN", "RESUME")
_NO_CHANGE = ("PRECALL", "EXTENDED_ARG", "GET_AWAITABLE", "LIST_TO_TUPLE", "MAKE_CELL")
_NEVER_RAISES = ("NOP", "LOAD_CONST", "LOAD_COMMON_CONSTANT", "STORE_FAST")
_VARIABLE_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE")


@dataclass
class Frame:
    """One call of one function, as it is being read.

    Attributes:
        call: Reads a call that the function makes; see `CodeReader.call`.
        build: Makes a list, a dict or the like; see `CodeReader.build`.
        code: The function's code.
        module: Its globals.
        variables: All that each variable ever holds, starting with the arguments. An inner function
            sees these, since it may be called at any time.
        site: The place of this call, which keeps apart what two calls of one helper build.
        _locals: What each variable may hold at the instruction being read.
        _locals_at: The same for each offset that a jump or an exception leads to.
        _stack: The values on the stack at the instruction being read.
        _keywords: The names of the next call's keyword arguments, before Python 3.13.
        _returned: All that the function has been seen to return.
    """

    call: Callable[[Any, list[Value], dict[str, Value], Hashable], Value]
    build: Callable[[Hashable, type, dict[Any, Value]], Value]
    code: CodeType
    module: dict[str, Any]
    variables: dict[str, Value]
    site: Hashable
    _locals: dict[str, Value] = field(default_factory=dict)
    _locals_at: dict[int, dict[str, Value]] = field(default_factory=dict)
    _stack: list[Value] = field(default_factory=list)
    _keywords: tuple[str, ...] = ()
    _returned: Value = NOTHING

    def result(self) -> Value:
        """Return all that the function may return."""
        instructions = _instructions(self.code)
        self._locals_at[0] = dict(self.variables)
        # Only a jump backwards can bring a later assignment to an earlier statement.
        loops = any("BACKWARD" in instruction.opname for instruction in instructions)
        for _ in range(_MOST_PASSES if loops else 1):
            before = dict(self._locals_at)
            self._walk(instructions)
            if before == self._locals_at:
                break
        return self._returned

    def _walk(self, instructions: list[dis.Instruction]) -> None:
        stack_at: dict[int, list[Value]] = {}
        handlers = _handlers(self.code)
        self._stack, self._locals = [], {}
        for instruction in instructions:
            offset = instruction.offset
            self._stack = _merged(self._stack, stack_at.pop(offset, []))
            if offset in self._locals_at:
                self._locals = _either(self._locals, self._locals_at[offset])
            if offset in handlers and not instruction.opname.startswith(_NEVER_RAISES):
                self._carry_locals_to(handlers[offset])
            if instruction.opcode in _JUMPS:
                change = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
                taken = self._stack[:change] if change < 0 else self._stack + [UNKNOWN] * change
                stack_at[instruction.argval] = _merged(taken, stack_at.get(instruction.argval, []))
                self._carry_locals_to(instruction.argval)
            self._step(instruction)
            if instruction.opname.startswith(_NO_NEXT):
                self._stack, self._locals = [], {}

    def _carry_locals_to(self, offset: int) -> None:
        self._locals_at[offset] = _either(self._locals, self._locals_at.get(offset, {}))

    def _pop(self, count: int) -> list[Value]:
        """Pop values. An exception handler starts with none here, so missing ones are UNKNOWN."""
        return [self._stack.pop() if self._stack else UNKNOWN for _ in range(count)][::-1]

    def _step(self, instruction: dis.Instruction) -> None:
        name = instruction.opname
        if name.startswith(_NO_CHANGE):
            return
        change = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        for interpret in (self._move, self._collect, self._compute):
            if (results := interpret(instruction, change)) is not None:
                self._stack += results
                return
        if name.startswith(_NO_RESULT):
            self._pop(-change)
        elif change > 0:
            self._stack += [UNKNOWN] * change
        else:
            self._pop(1 - change)
            self._stack.append(UNKNOWN)

    def _move(self, instruction: dis.Instruction, change: int) -> list[Value] | None:
        """Read a load, a store or a return. Return what it pushes, or None for any other."""
        name, argument = instruction.opname, instruction.argval
        if name.startswith((*_VARIABLE_LOADS, "STORE_FAST", "STORE_DEREF")):
            # From Python 3.13, one instruction may store or load two variables.
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            loaded = []
            names = argument if isinstance(argument, tuple) else [argument]
            for verb, variable in zip(verbs, names, strict=True):
                if verb == "STORE":
                    self._locals[variable] = self._pop(1)[0]
                    self.variables[variable] |= self._locals[variable]
                else:
                    loaded.append(self._locals.get(variable, NOTHING))
            return loaded
        match name:
            case "LOAD_CONST" if isinstance(argument, CodeType):
                return [frozenset({Closure(argument, self.module, self.variables)})]
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return [known(argument)]
            case "LOAD_COMMON_CONSTANT":
                return [known(vars(opcode)["_common_constants"][instruction.arg])]
            case "GET_ITER":  # From Python 3.15, a loop keeps an index above what it goes through.
                return [NOTHING] * change
            case "LOAD_GLOBAL":
                scope = self.module if argument in self.module else vars(builtins)
                value = known(scope[argument]) if argument in scope else UNKNOWN
                return [NOTHING, value][-change:]
            case "LOAD_ATTR" | "LOAD_METHOD":
                value = union(attribute(member, argument) for member in self._pop(1)[0])
                return [NOTHING, value][-1 - change :]
            case "IMPORT_NAME":
                self._pop(2)
                return [known(sys.modules[argument]) if argument in sys.modules else UNKNOWN]
            case "IMPORT_FROM":
                (module,) = self._pop(1)
                return [module, union(attribute(member, argument) for member in module)]
            case "PUSH_NULL":
                return [NOTHING]
            case "COPY":
                top = self._pop(argument)
                return [*top, top[0]]
            case "SWAP":
                top = self._pop(argument)
                return [top[-1], *top[1:-1], top[0]]
            case "MAKE_FUNCTION" | "SET_FUNCTION_ATTRIBUTE":
                return self._pop(1 - change)[-1:]
            case "END_SEND":
                return self._pop(1 - change)[:1]
            case "RETURN_VALUE" | "RETURN_CONST":
                self._returned |= known(argument) if name == "RETURN_CONST" else self._pop(1)[0]
                return []
        return None

    def _collect(self, instruction: dis.Instruction, change: int) -> list[Value] | None:
        """Read an instruction that makes or fills a collection. The result is as `_move`'s."""
        site, count = (self.site, id(self.code), instruction.offset), instruction.arg or 0
        match instruction.opname:
            case "BUILD_LIST" | "BUILD_TUPLE" | "BUILD_SET":
                return [self.build(site, list, dict(enumerate(self._pop(count))))]
            case "BUILD_MAP":
                flat = self._pop(2 * count)
                keys = [text_of(key) or index for index, key in enumerate(flat[::2])]
                return [self.build(site, dict, dict(zip(keys, flat[1::2], strict=True)))]
            case "BUILD_CONST_KEY_MAP":
                *values, names = self._pop(count + 1)
                return [self.build(site, dict, dict(zip(_constant(names), values, strict=False)))]
            case "LIST_APPEND" | "SET_ADD" | "LIST_EXTEND" | "SET_UPDATE":
                *below, item = self._pop(count + 1)
                for built in _built(below[0]):
                    if instruction.opname in ("LIST_APPEND", "SET_ADD"):
                        built.repeated |= item
                    elif not built.parts and (constants := _constant(item)):
                        built.parts = dict(enumerate(map(known, constants)))
                    else:
                        built.added |= items(item)
                return below
            case "DICT_UPDATE" | "DICT_MERGE" | "MAP_ADD":
                popped = self._pop(count - change)
                for built in _built(popped[0]):
                    built.added |= UNKNOWN
                    built.spreads_state |= change == -1 and popped[-1] == STATE
                    for source in _built(popped[-1]) if change == -1 else ():
                        built.parts |= source.parts
                return popped[:count]
            case "STORE_SUBSCR":
                item, container, _ = self._pop(3)
                for built in _built(container):
                    built.added |= item
                return []
        return None

    def _compute(self, instruction: dis.Instruction, change: int) -> list[Value] | None:
        """Read a call, a loop, an index or a sum. The result is as `_move`'s."""
        name, site = instruction.opname, (self.site, id(self.code), instruction.offset)
        if name == "KW_NAMES":
            self._keywords = self.code.co_consts[instruction.arg or 0]
            return []
        if name in ("CALL", "CALL_KW"):
            keywords = _constant(self._pop(1)[0]) if name == "CALL_KW" else self._keywords
            self._keywords = ()
            # Which of the first two slots holds the function depends on the version of Python.
            first, second, *args = self._pop(instruction.argval + 2)
            named = {keyword: args.pop() for keyword in reversed(keywords)}
            if any(isinstance(m, Closure) and ".0" in m.code.co_varnames for m in first):
                args = [second]
            return [union(self.call(callee, args, named, site) for callee in first or second)]
        if name == "CALL_FUNCTION_EX":
            first, second, *_ = self._pop(1 - change)
            commands = [m for m in first or second if m == Known(Command)]
            return [union(self.call(m, [], {"goto": UNKNOWN}, site) for m in commands) or UNKNOWN]
        if name == "FOR_ITER":
            loop = self._pop(_LOOP_SLOTS)
            return [*loop, items(loop[0])]
        if name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
            container, key = self._pop(2)
            return [union(contents(member, key) for member in container)]
        if name == "BINARY_OP" and instruction.argrepr in ("+", "+="):
            both = union(self._pop(2))
            joined = any(map(is_collection, both))
            return [self.build(site, list, {0: items(both)}) if joined else UNKNOWN]
        if name.startswith("UNPACK_"):
            self._pop(1)
            return [UNKNOWN] * (1 + change)
        return None


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    instructions: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        # From Python 3.12 a comprehension has a handler that restores its variables. Those stores
        # are left out, as they would read as assignments of UNKNOWN.
        while instruction.opname == "RERAISE" and instructions[-1].opname.startswith("STORE_"):
            instructions.pop()
        instructions.append(instruction)
    return instructions


@lru_cache(maxsize=256)
def _handlers(code: CodeType) -> dict[int, int]:
    """Return the offset of the exception handler, for each offset that has one."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return {at: entry.target for entry in entries for at in range(entry.start, entry.end, 2)}


def _either(one: dict[str, Value], other: dict[str, Value]) -> dict[str, Value]:
    """Return the variables where two paths meet."""
    return one | {name: value | one.get(name, NOTHING) for name, value in other.items()}


def _merged(one: list[Value], other: list[Value]) -> list[Value]:
    """Return the stack where two paths meet. The two are lined up at the top."""
    if not other:
        return one
    pairs = zip_longest(reversed(one), reversed(other), fillvalue=NOTHING)
    return [a | b for a, b in pairs][::-1]


def _built(value: Value) -> list[Built]:
    return [member for member in value if isinstance(member, Built)]


def _constant(value: Value) -> tuple[Any, ...]:
    member = next(iter(value)) if len(value) == 1 else None
    return member.thing if isinstance(member, Known) and type(member.thing) is tuple else ()
