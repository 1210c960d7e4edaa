"""Small plans written by hand, so that the runtime is tested without the compiler."""

from rise.backend.plan import Buffer, Clear, Integer, Launch, Plan, Pointer, Repeat, TensorMap, Transfer
from rise.ir.sizes import Axis, Symbol, ceil_divide
from rise.ir.terms import Condition
from rise.ir.types import BF16, BOOL, F16, F32, I64, SCALAR_TYPES, TupleType, array_of, dense_strides

N = Symbol("n")
EACH = "long long i = (long long)blockIdx.x * 128 + threadIdx.x; if (i < count)"


def buffer(name, scalar, *shape, strides=None, **more):
    return Buffer(name, scalar, shape, dense_strides(shape) if strides is None else strides, **more)


def kernel(name, parameters, body):
    return f'extern "C" __global__ void {name}({parameters}, long long count) {{ {EACH} {{ {body} }} }}\n'


def launch(name, count, *parameters):
    parameters = [Pointer(p) if isinstance(p, str) else Integer(p) for p in (*parameters, count)]
    return Launch(name, ceil_divide(count, 128), 128, 0, tuple(parameters), synchronises=False)


def plan(source, inputs, outputs, steps, scratch=(), arch="sm_80", arguments=None, result=None, **more):
    types = [array_of(b.shape, b.scalar) for b in outputs]
    result = result or (types[0] if len(types) == 1 else TupleType(tuple(types)))
    arguments = arguments or tuple(array_of(b.shape, b.scalar) for b in inputs)
    return Plan(source, arch, arguments, tuple(inputs), result, tuple(outputs), tuple(scratch), tuple(steps), **more)


def axpy(n=N, **more):
    """a * x + y"""
    source = kernel("axpy", "float a, const float* x, const float* y, float* z", "z[i] = a * x[i] + y[i];")
    inputs = [buffer("a", F32, by_value=True), buffer("x", F32, n), buffer("y", F32, n)]
    return plan(source, inputs, [buffer("z", F32, n)], [launch("axpy", n, "a", "x", "y", "z")], **more)


def even_axpy():
    return axpy(conditions=(Condition(N % 2, True, "split: 2 does not divide n"),))


def transpose(rows, columns, strides=None, scalar=F32):
    """x.T, for an x with the given strides"""
    bits = {1: "char", 2: "short", 4: "int", 8: "long long"}[scalar.bytes]
    source = kernel(
        "transpose",
        f"const {bits}* x, {bits}* y, long long rows, long long down, long long across",
        "y[i] = x[i % rows * down + i / rows * across];",
    )
    x = buffer("x", scalar, rows, columns, strides=strides)
    step = launch("transpose", rows * columns, "x", "y", rows, *x.strides)
    return plan(source, [x], [buffer("y", scalar, columns, rows)], [step])


def transpose_bf16(rows, columns):
    return transpose(rows, columns, scalar=BF16)


def sum_and_difference(n=N, **more):
    """(x + y, x - y), in two launches with scratch between them"""
    source = kernel("add", "const float* x, const float* y, float* s", "s[i] = x[i] + y[i];") + kernel(
        "finish", "const float* s, const float* y, float* p, float* q", "p[i] = s[i]; q[i] = s[i] - 2 * y[i];"
    )
    x, y, s, p, q = (buffer(name, F32, n) for name in "xyspq")
    steps = [launch("add", n, "x", "y", "s"), launch("finish", n, "s", "y", "p", "q")]
    return plan(source, [x, y], [p, q], steps, [s], **more)


def on_records():
    return sum_and_difference(
        arguments=(array_of([N], TupleType((F32, F32), ("x", "y"))),),
        result=array_of([N], TupleType((F32, F32), ("sum", "difference"))),
    )


def doubling():
    """x = 2 * x + round, `times` times or until x[0] > 100"""
    source = kernel("step", "const float* a, float* b, long long turn", "b[i] = 2 * a[i] + turn;") + kernel(
        "large", "const float* a, bool* stop", "*stop = a[0] > 100;"
    )
    turn = Axis("turn", 1 << 40)
    test, body = launch("large", 1, "a", "stop"), launch("step", N, "a", "b", turn)
    steps = [Transfer("x", "a"), Repeat(turn, "times", (test,), "stop", (body,), (("a", "b"),)), Transfer("a", "y")]
    inputs = [buffer("x", F32, N), buffer("times", I64, by_value=True)]
    scratch = [buffer("a", F32, N), buffer("b", F32, N), buffer("stop", BOOL)]
    return plan(source, inputs, [buffer("y", F32, N)], steps, scratch)


def relaxing(times):
    """x = x / 2 + level, `times` times or as often as an argument says; and how many rounds that was, from `first`"""
    source = kernel("halve", "const float* a, float* b, const float* level", "b[i] = a[i] / 2 + *level;")
    source += kernel("tick", "const long long* m, const long long* zero, long long* n", "*n = *m + *zero + 1;")
    body = (Transfer("level", "kept"), launch("halve", N, "a", "b", "kept"), Clear("zero"))
    body += (launch("tick", 1, "m", "zero", "n"),)
    loop = Repeat(Axis("turn", 1 << 40), times, (), None, body, (("a", "b"), ("m", "n")))
    steps = [Transfer("x", "a"), Transfer("first", "m"), loop, Transfer("a", "y"), Transfer("m", "last")]
    inputs = [buffer("x", F32, N), buffer("level", F32, by_value=True)]
    inputs += [buffer(name, I64, by_value=True) for name in ("first", "times")]
    scratch = [buffer("a", F32, N), buffer("b", F32, N), buffer("kept", F32)]
    scratch += [buffer(name, I64) for name in ("m", "n", "zero")]
    return plan(source, inputs, [buffer("y", F32, N), buffer("last", I64)], steps, scratch)


def gather():
    """x[indices]"""
    source = kernel(
        "gather",
        "const float* x, const long long* at, float* y, bool* fault, long long n",
        "if (0 <= at[i] && at[i] < n) y[i] = x[at[i]]; else { y[i] = 0; *fault = true; }",
    )
    m = Symbol("m")
    step = launch("gather", m, "x", "at", "y", "fault", N)
    inputs = [buffer("x", F32, N), buffer("at", I64, m)]
    return plan(source, inputs, [buffer("y", F32, m)], [step], [buffer("fault", BOOL)], fault="fault")


def counting():
    """How often each of n indices below n occurs, counted in cleared scratch"""
    source = kernel("tally", "const long long* at, unsigned long long* sums", "atomicAdd(sums + at[i], 1ull);")
    source += kernel("keep", "const long long* sums, long long* y", "y[i] = sums[i];")
    steps = [Clear("sums"), launch("tally", N, "at", "sums"), launch("keep", N, "sums", "y")]
    return plan(source, [buffer("at", I64, N)], [buffer("y", I64, N)], steps, [buffer("sums", I64, N)])


def scalars():
    """The bits of a bool, an f16, an i64 and a u8, whose parameters need padding between them"""
    source = kernel(
        "scalars",
        "bool a, unsigned short b, long long c, unsigned char d, long long* y",
        "y[0] = a; y[1] = b; y[2] = c; y[3] = d;",
    )
    types = BOOL, F16, I64, SCALAR_TYPES["u8"]
    inputs = [buffer(name, scalar, by_value=True) for name, scalar in zip("abcd", types, strict=True)]
    return plan(source, inputs, [buffer("y", I64, 4)], [launch("scalars", 1, *"abcd", "y")])


TMA_SOURCE = r"""
struct alignas(64) TensorMap { unsigned long long opaque[16]; };
extern "C" __global__ void scale(float a, const __grid_constant__ TensorMap x, long long columns,
                                 const __grid_constant__ TensorMap y, float* first) {
  extern __shared__ __align__(128) float tile[];
  unsigned to = __cvta_generic_to_shared(tile), barrier = to + 4096;
  int across = (columns + 31) / 32, column = blockIdx.x % across * 32, row = blockIdx.x / across * 32;
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" :: "r"(barrier) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 4096;" :: "r"(barrier) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" :: "r"(to), "l"(&x), "r"(column), "r"(row), "r"(barrier) : "memory");
    asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], 0; @!p bra AGAIN; }"
                 :: "r"(barrier) : "memory");
  }
  __syncthreads();
  tile[threadIdx.x] *= a;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0) {
    if (blockIdx.x == 0) *first = tile[0];
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(&y), "r"(column), "r"(row), "r"(to) : "memory");
  }
}
"""


def scale_by_tma(rows, columns):
    """(a * x, its first element), through tensor maps and more shared memory than a kernel has by default"""
    x, y = (TensorMap(name, (columns, rows), (4 * columns,), (32, 32), 128) for name in "xy")
    blocks = ceil_divide(rows, 32) * ceil_divide(columns, 32)
    step = Launch("scale", blocks, 1024, 100_000, (Pointer("a"), x, Integer(columns), y, Pointer("first")))
    inputs = [buffer("a", F32, by_value=True), buffer("x", F32, rows, columns)]
    return plan(TMA_SOURCE, inputs, [buffer("y", F32, rows, columns), buffer("first", F32)], [step], arch="sm_90a")
