"""A generated program with its arguments."""

import ast
import re
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from fuzz_reference import MOST_WORK, Reference

import rise

# Each takes the values, and gives an argument that holds them.
LAYOUTS = {
    "plain": "{}",
    "Fortran": "np.asfortranarray({})",
    "reversed": "np.flip(np.flip({}).copy())",
    "strided": "np.repeat({}, 2, -1)[..., ::2]",
    "device": "rise.to_device({})",
    "device, transposed": "rise.to_device({}.T.copy()).T",
    "device, reversed": "rise.to_device({}[::-1].copy())[::-1]",
    "device, strided": "rise.to_device(np.repeat({}, 3, 0))[::3]",
    "device, misaligned": "rise.to_device(np.insert({}, 0, 1, -1))[..., 1:]",
    "broadcast": "np.broadcast_to({}[:1], {shape})",
}


@dataclass(frozen=True)
class Input:
    values: object
    """An array, a NumPy scalar or a Python number."""
    layout: str = "plain"

    def text(self, values):
        shape = np.shape(self.values)
        return LAYOUTS[self.layout if all(shape) else "plain"].format(values, shape=shape)

    def laid_out(self):
        return eval(self.text("values"), {"np": np, "rise": rise, "values": self.values})

    def resized(self, old, new):
        """With each axis of length `old` cut short, or continued from its start."""
        values = self.values
        for axis in (axis for axis, length in enumerate(np.shape(values)) if length == old):
            values = values.take(np.arange(new) % old, axis)
        return replace(self, values=values)

    def __str__(self):
        values = self.values
        if not isinstance(values, np.ndarray | np.generic):
            return repr(values)
        dtype = repr(str(values.dtype)) if values.dtype.names is None else values.dtype.descr
        array = f"np.array({np.ravel(values).tolist()}, {dtype}).reshape({values.shape})"
        return self.text(array) if values.ndim else f"{array}[()]"


@dataclass(frozen=True)
class Case:
    body: str
    """The statements of a function of `inputs`, which calls `rise` and `np`."""
    inputs: dict[str, Input]
    may_fault: bool = False
    """Whether it has a gather whose indices may be out of range, and which no `where` guards."""
    symbolic: int | None = None
    """The length that the kernel takes as a symbolic size."""
    target: str = "sm_90"
    most_work: int = MOST_WORK

    @property
    def source(self):
        return f"def f({', '.join(self.inputs)}):\n" + "".join(f"    {line}\n" for line in self.body.splitlines())

    def function(self):
        names = {"rise": rise, "np": np}
        exec(self.source, names)
        return names["f"]

    def meaning(self, junk=0):
        """What NumPy gives, and whether an index was out of range."""
        names = {"rise": Reference(junk, self.most_work), "np": np}
        with quietly():
            run_in_numpy(self.source, names)
            return names["f"](*(each.values for each in self.inputs.values())), names["rise"].strayed

    def resized(self, old, new):
        inputs = {name: each.resized(old, new) for name, each in self.inputs.items()}
        return replace(self, inputs=inputs, symbolic=new if self.symbolic == old else self.symbolic)

    def pruned(self):
        """Without the statements and inputs that the result does not need."""
        tree = ast.parse(self.body)
        while True:
            used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Load}
            blocks = [node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef)]
            dead = [(block, line) for block in blocks for line in block.body[:-1] if _defined(line) not in used]
            if not dead:
                return replace(self, body=ast.unparse(tree), inputs={k: v for k, v in self.inputs.items() if k in used})
            for block, line in dead:
                block.body.remove(line)

    def __str__(self):
        arguments = "".join(f"{name} = {each}\n" for name, each in self.inputs.items())
        symbolic = f", with the length {self.symbolic} as a symbolic size" * (self.symbolic is not None)
        header = f"# For {self.target}{symbolic}.\nimport numpy as np\nimport rise\nfrom numpy import inf, nan\n"
        return f"{header}\n@rise.program\n{self.source}\n{arguments}print(f({', '.join(self.inputs)}))"


def together(cases):
    """One program that calls all of these, so that they share a compilation."""
    functions, calls, inputs = [], [], {}
    for number, case in enumerate(cases):
        own = {f"{name}_{number}": each for name, each in case.inputs.items()}
        functions.append(case.source.replace("def f(", f"def part{number}("))
        calls.append(f"part{number}({', '.join(own)}), ")
        inputs |= own
    return Case(f"{''.join(functions)}return ({''.join(calls)})", inputs, most_work=len(cases) * MOST_WORK)


def _defined(statement):
    return statement.name if isinstance(statement, ast.FunctionDef) else statement.targets[0].id


@contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def run_in_numpy(source, names):
    """Runs statements on NumPy's arrays, which have no `.at`, and checks that each named value is exact."""
    source = re.sub(r"= (\w+)\.at\[(.*)\]\.(\w+)\(", r"= rise.updated(\1, np.s_[\2], '\3', ", source)
    exec(re.sub(r"^( *\w+) = (.*)$", r"\1 = rise.named(\2)", source, flags=re.MULTILINE), names)
