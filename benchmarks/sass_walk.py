"""Follows one thread through machine code, to count the instructions that it executes.

Only the integer and predicate instructions that steer loops are evaluated. Any other result is unknown. A branch on an
unknown value takes the usual way: round a slow path, such as a division's, and out of a loop.
"""

from __future__ import annotations

import operator
import re
import struct
from collections import Counter
from collections.abc import Callable

from sass import Function

MASK = 0xFFFFFFFF
MOST_STEPS = 50_000_000
COMPARISONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
JOINS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
# A barrier has been reached, registers are granted, and this lane is the elected one.
SUCCEEDING = ("SYNCS.PHASECHK", "USETMAXREG", "ELECT")
SLOW = re.compile(r"\b(CALL|LDL|STL)\b")


class Unknown(Exception):
    pass


def executed(function: Function, thread: int, block: int, threads: int, blocks: int) -> Counter[int]:
    """How many times the thread issues each instruction, by its place."""
    state: dict[str, int] = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": 1, "UPT": 1, "SR_TID.X": thread, "SR_CTAID.X": block}
    state |= {"SR_LANEID": thread % 32, "c[0x0][RZ]": threads, "c[0x0][0x0]": threads, "c[0x0][0xc]": blocks}
    decoded = [_decode(text) for text in function.instructions]
    counts, place = Counter[int](), 0
    for _ in range(MOST_STEPS):
        counts[place] += 1
        guard, name, operands = decoded[place]
        holds = _test(state, guard) if guard else True
        if name[0] in ("BRA", "EXIT"):
            if len(operands) > 1 and holds:
                holds = name[-1] != "DIV" and _test(state, operands[0])
            if name[0] == "EXIT" and holds:
                return counts
            if name[0] == "BRA" and (holds or (holds is None and _skips_slow_path(function, place))):
                place = function.targets[place] - 1
        elif holds is not False:
            _execute(state, name, operands, known=bool(holds))
        place += 1
    raise RuntimeError("the thread does not end")


def _decode(text: str) -> tuple[str, list[str], list[str]]:
    guard, name, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", text.replace(".reuse", "")).groups()
    uniform = re.fullmatch(r"U(MOV|LDC|IMAD|IADD3|LEA|SHF|LOP3|PLOP3|ISETP|SEL|PRMT)\b.*", name)
    return guard, name[bool(uniform) :].split("."), rest.split(", ")


def _skips_slow_path(function: Function, place: int) -> bool:
    skipped = range(place + 1, function.targets[place])
    loops = any(loop.start in skipped for loop in function.loops)
    return loops or any(SLOW.search(function.instructions[at]) for at in skipped)


def _test(state: dict[str, int], predicate: str) -> bool | None:
    value = state.get(predicate.lstrip("!"))
    return None if value is None else bool(value) != predicate.startswith("!")


def _signed(value: int) -> int:
    return value - ((value & 0x80000000) << 1)


def _next(register: str) -> str:
    return register if register.endswith("Z") else re.sub(r"\d+", lambda number: str(int(number[0]) + 1), register)


def _is_predicate(operand: str) -> bool:
    return bool(re.fullmatch(r"!?U?P[T\d]", operand))


def _execute(state: dict[str, int], name: list[str], operands: list[str], known: bool) -> None:
    def value(operand: str) -> int:
        if operand[0] in "-~!":
            return {"-": operator.neg, "~": operator.invert, "!": operator.not_}[operand[0]](value(operand[1:])) & MASK
        if operand.startswith("0x"):
            return int(operand, 16)
        if operand not in state:
            raise Unknown
        return state[operand]

    if name[0] in ("FFMA", "FADD", "FMUL", "FMNMX"):
        state.pop(operands[0], None)
        return
    try:
        results = _results(name, operands, value) if known else {}
    except Unknown:
        results = {}
    for register in _written(name, operands):
        state.pop(register, None)
    state.update((register, result & MASK) for register, result in results.items() if register[-1] not in "TZ")


def _written(name: list[str], operands: list[str]) -> list[str]:
    if name[0].startswith(("ST", "BAR", "WARPSYNC", "UTMA", "RED")):
        return []
    first_two = _is_predicate(operands[0]) or (len(operands) > 1 and _is_predicate(operands[1]))
    registers = [x for x in operands[: 1 + first_two] if re.fullmatch(r"U?[RP]\d+", x)]
    for _ in range(3 if "128" in name else 1 if {"64", "WIDE", "CS2R"} & set(name) else 0):
        registers += [_next(register) for register in registers[-1:]]
    return registers


def _table(lookup: int, a: int, b: int, c: int) -> int:
    """The bitwise function of three operands that has this truth table."""
    rows = (row for row in range(8) if lookup >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & MASK for row in rows)


def _results(name: list[str], operands: list[str], value: Callable[[str], int]) -> dict[str, int]:
    kind, first, rest = name[0], operands[0], operands[1:]
    typed = (lambda x: x) if "U32" in name else _signed
    if ".".join(name).startswith(SUCCEEDING):
        return {first: 1}
    if {"X", "EX"} & set(name):
        return {}
    match kind:
        case "MOV" | "S2R" | "S2UR" | "R2UR" | "LDC" | "CS2R":
            return {first: value(rest[0])} | ({_next(first): 0} if rest[0] == "SRZ" else {})
        case "HFMA2" if rest[:2] == ["-RZ", "RZ"] and "NAN" not in "".join(rest):
            # ptxas loads some integers as two halves.
            return {first: int.from_bytes(struct.pack(">ee", *map(float, rest[2:])))}
        case "SHFL" if "IDX" in name:
            return {rest[0]: value(rest[1])}
        case "IADD3" | "VIADD":
            return {first: sum(value(x) for x in rest if not _is_predicate(x))}
        case "IMAD" if {"HI", "WIDE"} & set(name):
            a, b, c = (x for x in rest if not _is_predicate(x))
            wide = typed(value(a)) * typed(value(b)) + value(c) + (value(_next(c)) << 32)
            return {first: wide >> 32} if "HI" in name else {first: wide, _next(first): wide >> 32}
        case "IMAD":
            return {first: value(rest[0]) * value(rest[1]) + value(rest[2])}
        case "LEA":
            low, addend, *high, shift = (value(x) for x in rest if not _is_predicate(x))
            wide = (_signed(low) if "SX32" in name else low + (sum(high) << 32)) << shift
            return {first: (wide >> 32 if "HI" in name else wide) + addend}
        case "SHF":
            low, shift, high = map(value, rest)
            wide = low + ((_signed(high) if "S32" in name else high) << 32)
            wide = wide << min(shift, 32) if "L" in name else wide >> min(shift, 32)
            return {first: wide >> 32 if "HI" in name else wide}
        case "LOP3":
            *places, a, b, c, lookup, _ = operands
            bits = _table(value(lookup), value(a), value(b), value(c))
            return {place: int(bits != 0) if _is_predicate(place) else bits for place in places}
        case "PLOP3":
            return {first: _table(value(rest[4]), *map(value, rest[1:4])) & 1}
        case "ISETP":
            holds = COMPARISONS[name[1]](typed(value(rest[1])), typed(value(rest[2])))
            return {first: JOINS[name[-1]](holds, value(rest[3]))}
        case "SEL":
            return {first: value(rest[0] if value(rest[2]) else rest[1])}
        case "VIMNMX" | "VIADDMNMX":
            *summed, other, least = map(value, rest)
            chosen = (min if least else max)(typed(sum(summed) & MASK), typed(other))
            return {first: max(chosen, 0) if "RELU" in name else chosen}
        case "IABS":
            return {first: abs(_signed(value(rest[0])))}
        case "PRMT":
            source, picks = value(rest[0]) | value(rest[2]) << 32, [value(rest[1]) >> 4 * n & 15 for n in range(4)]
            bytes_ = [source >> 8 * (pick & 7) & 255 for pick in picks]
            chosen = (255 * (byte >> 7) if pick & 8 else byte for pick, byte in zip(picks, bytes_, strict=True))
            return {first: int.from_bytes(bytes(chosen), "little")}
    return {}
