"""A card on the host, behind the names of PyCUDA and cuda-bindings, and array libraries that live on it.

It runs plain kernels, compiled by g++. Like a real card at its worst, a stream does nothing until something waits for
it, no stream waits for another unless told to, and freed memory is handed out again at once.
"""

import collections
import contextlib
import ctypes
import enum
import functools
import itertools
import math
import pkgutil
import subprocess
import sys
import tempfile
import threading
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np

from rise.ir.types import SCALAR_TYPES

PRIMARY_CONTEXT = 1000
PRELUDE = r"""
#define __global__
#define __device__
#define __grid_constant__
struct { long long x; } blockIdx, blockDim, gridDim, threadIdx;
template <class T> void atomicAdd(T* at, T value) { *at += value; }
template <class... A> struct Grid {
  Grid(void (*kernel)(A...), A... args) {
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) kernel(args...);
  }
};
template <class T> T next(const char* packed, int& end) {
  end += -end & (alignof(T) - 1);
  end += sizeof(T);
  return *(const T*)(packed + end - sizeof(T));
}
template <class... A> int run(void (*kernel)(A...), const char* packed, int blocks, int threads) {
  int end = 0;
  gridDim.x = blocks, blockDim.x = threads;
  Grid<A...>{kernel, next<A>(packed, end)...};
  return end;
}
"""
Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0})
OK = Status.CUDA_SUCCESS


class Error(Exception):
    pass


class Pool:
    def __init__(self, card, ordinal=0, context=PRIMARY_CONTEXT):
        self.card, self.ordinal, self.context = card, ordinal, context
        self.free = collections.defaultdict(list)

    @property
    def held_blocks(self):
        return sum(map(len, self.free.values()))

    def allocate(self, size):
        return Block(self, size, self.free[size].pop() if self.free[size] else self.card.fresh(size, self))


class Block:
    def __init__(self, pool, size, address):
        self.address, self.free = address, weakref.finalize(self, pool.free[size].append, address)

    def __int__(self):
        return self.address


class Launch(functools.partial):
    """Work that is a kernel, and no copy or fill."""


class Card:
    def __init__(self):
        self.streams, self.done = collections.defaultdict(collections.deque), collections.Counter()
        self.captures, self.graphs, self.handles = {}, [], itertools.count(100)
        self.allocations, self.used, self.capacity = {}, 0, 1 << 30
        self.pinned, self.copies, self.is_spoilt = [], collections.Counter(), False
        self.lock, self.local = threading.RLock(), threading.local()

    def fresh(self, size, pool):
        if self.used + size > self.capacity:
            raise Error("cuMemAlloc failed: out of memory")
        memory = np.full(size + 256, 0xFF, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % 256
        self.allocations[address], self.used = (memory, size, pool), self.used + size
        return address

    def pool_of(self, address):
        return next(pool for start, (_, size, pool) in self.allocations.items() if 0 <= address - start < size)

    def put(self, stream, work):
        with self.lock:
            self.captures.get(int(stream), self.streams[int(stream)]).append(work)
        return (OK,)

    def end_of(self, stream):
        assert stream not in self.captures, "a capture was made to wait, or was waited for"
        return stream, self.done[stream] + len(self.streams[stream])

    def drain(self, stream, end=None):
        with self.lock:
            end = self.end_of(stream)[1] if end is None else end
            while self.done[stream] < end:
                self.streams[stream].popleft()()
                self.done[stream] += 1
        return (OK,)

    def drain_in_turns(self):
        while busy := [stream for stream, work in self.streams.items() if work]:
            for stream in busy:
                self.drain(stream, self.done[stream] + bool(self.streams[stream]))

    @contextlib.contextmanager
    def capture(self, stream):
        """Gives the graph, a list of functions. Nothing may go to the legacy stream meanwhile."""
        self.drain_in_turns()
        self.captures[stream] = graph = []
        self.is_spoilt = False
        try:
            yield graph
        finally:
            del self.captures[stream]
        assert not self.streams[0] and not self.is_spoilt

    def copy(self, kind, destination, source, size, stream):
        self.copies[kind] += 1
        return self.put(stream, lambda: ctypes.memmove(int(destination), int(source), size))

    def fill(self, bits, address, value, count, stream=0):
        data = value.to_bytes(bits // 8, "little") * count
        return self.put(stream, lambda: ctypes.memmove(address, data, len(data)))

    def launch(self, function, blocks, threads, packed, stream):
        assert getattr(self.local, "depth", 0), "no context is current"
        return self.put(stream, Launch(function, packed, blocks, threads))


@functools.cache
def compiled(source):
    names = [part.partition("(")[0] for part in source.split("__global__ void ")[1:]]
    entries = [f'extern "C" int run_{n}(const char* p, int b, int t) {{ return run({n}, p, b, t); }}' for n in names]
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", f"{folder}/kernels.so"]
        subprocess.run(command, input="\n".join([PRELUDE, source, *entries]), text=True, check=True)
        return ctypes.CDLL(f"{folder}/kernels.so")


class Names(SimpleNamespace):
    """An enumeration, each of whose members is its own name."""

    def __getattr__(self, name):
        return name


def module(name, **members):
    made = ModuleType(name)
    vars(made).update(members)
    return made


def pycuda_driver(card):
    def enter(by):
        card.local.depth = getattr(card.local, "depth", 0) + by

    def function(source, name):
        def launch(grid, block, packed, shared, stream):
            card.launch(getattr(compiled(source), f"run_{name}"), grid[0], block[0], packed, 0)

        return SimpleNamespace(_launch_kernel=launch, get_attribute=lambda _: 1 << 15)

    def blocking(destination, source, size):
        card.copy("pageable", destination, source, size, 0)
        card.drain(0)

    def device(ordinal):
        context = SimpleNamespace(push=lambda: enter(1), pop=lambda: enter(-1), handle=PRIMARY_CONTEXT + ordinal)
        return SimpleNamespace(
            name=lambda: "mock",
            get_attribute=lambda _: 132,
            compute_capability=lambda: (9, 0),
            retain_primary_context=lambda: context,
        )

    return module(
        "pycuda.driver",
        Error=Error,
        init=lambda: None,
        Device=type("Device", (), {"__new__": lambda _, ordinal: device(ordinal), "count": lambda: 2}),
        device_attribute=Names(),
        function_attribute=Names(),
        DeviceMemoryPool=lambda: Pool(card),
        module_from_buffer=lambda source: SimpleNamespace(get_function=functools.partial(function, source)),
        memcpy_htod=lambda address, array: blocking(address, array.ctypes.data, array.size),
        memcpy_dtoh=lambda array, address: blocking(array.ctypes.data, address, array.size),
        memcpy_dtod=lambda *args: card.copy("device", *args, 0),
        **{f"memset_d{bits}": functools.partial(card.fill, bits) for bits in (8, 16, 32)},
    )


def cuda_bindings(card):
    def launch(configuration, function, pointers, _):
        first = ctypes.c_void_p.from_address(pointers).value
        packed = ctypes.string_at(first, function(ctypes.c_void_p(first), 0, 0))
        return card.launch(function, configuration.gridDimX, configuration.blockDimX, packed, configuration.hStream)

    def record(event, stream):
        event[:] = card.end_of(stream)
        return (OK,)

    def wait(stream, event, _):
        card.end_of(stream)
        return card.put(stream, functools.partial(card.drain, *event))

    def pinned(size, _):
        card.pinned.append(np.empty(size, np.uint8))
        return OK, card.pinned[-1].ctypes.data

    def attribute(name, address):
        pool = card.pool_of(address)
        return OK, pool.context if name.endswith("CONTEXT") else pool.ordinal

    def begin(stream, _):
        card.captures[stream] = []
        return (OK,)

    def exchange_mode(mode):
        before, card.local.mode = getattr(card.local, "mode", "GLOBAL"), mode
        return OK, before

    def unsafe(result):
        """Such a call spoils any capture that is under way, unless the thread's mode is the relaxed one."""
        card.is_spoilt |= bool(card.captures) and not getattr(card.local, "mode", "").endswith("RELAXED")
        return OK, result

    def instantiate(graph, _):
        card.graphs.append(graph)
        return OK, graph

    def graph_memory(size, stream):
        assert stream in card.captures
        return OK, card.fresh(size, Pool(card))

    return module(
        "cuda.bindings.driver",
        **dict.fromkeys(["CUevent_flags", "CUpointer_attribute", "CUstream_flags", "CUstreamCaptureMode"], Names()),
        **dict.fromkeys(["CUfunction_attribute", "CUlaunchAttributeID"], Names()),
        **dict.fromkeys(["cuEventDestroy", "cuStreamDestroy", "cuGraphDestroy"], lambda _: None),
        **{f"cuMemsetD{bits}Async": functools.partial(card.fill, bits) for bits in (8, 16, 32)},
        **{f"cuMemcpy{way}Async": functools.partial(card.copy, way) for way in ("HtoD", "DtoH", "DtoD")},
        CUstream=int,
        CUlaunchConfig=SimpleNamespace,
        CUlaunchAttribute=lambda: SimpleNamespace(value=SimpleNamespace()),
        cuModuleLoadData=unsafe,
        cuGraphExecDestroy=unsafe,
        cuThreadExchangeStreamCaptureMode=exchange_mode,
        cuModuleGetFunction=lambda source, name: (OK, getattr(compiled(source), f"run_{name.decode()}")),
        cuFuncGetAttribute=lambda *_: (OK, 1 << 15),
        cuLaunchKernelEx=launch,
        cuEventCreate=lambda _: (OK, [0, 0]),
        cuEventRecord=record,
        cuEventSynchronize=lambda event: card.drain(*event),
        cuStreamWaitEvent=wait,
        cuStreamSynchronize=card.drain,
        cuStreamIsCapturing=lambda stream: (OK, int(stream in card.captures)),
        cuStreamCreate=lambda _: (OK, next(card.handles)),
        cuStreamBeginCapture=begin,
        cuStreamEndCapture=lambda stream: (OK, card.captures.pop(stream)),
        cuGraphInstantiate=instantiate,
        cuGraphLaunch=lambda graph, stream: card.put(stream, lambda: [work() for work in graph]),
        cuMemHostAlloc=pinned,
        cuMemAllocAsync=graph_memory,
        cuMemFreeAsync=lambda address, stream: card.put(stream, lambda: None),
        cuPointerGetAttribute=attribute,
    )


def at(address, shape, dtype):
    """NumPy's view of the card's memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class Framework:
    """What the libraries share: a current stream for each thread, and a pool for each stream."""

    def __init__(self, card, has_graph_pools):
        self.card, self.has_graph_pools, self.pools, self.local = card, has_graph_pools, {}, threading.local()

    @property
    def stream(self):
        return getattr(self.local, "stream", 0)

    @contextlib.contextmanager
    def on(self, stream):
        before, self.local.stream = self.stream, stream
        try:
            yield
        finally:
            self.local.stream = before

    def array(self, values, **where):
        """Its values arrive later, on the current stream."""
        return self.empty(self.cls, values.shape, values.dtype, **where).fill(values)

    def empty(self, cls, shape, dtype, ordinal=0, context=PRIMARY_CONTEXT):
        graph = id(self.card.captures.get(self.stream)) if self.has_graph_pools else None
        pool = self.pools.setdefault((self.stream, graph, ordinal, context), Pool(self.card, ordinal, context))
        block = pool.allocate(max(math.prod(shape) * np.dtype(dtype).itemsize, 1))
        return cls.over(self, block, at(int(block), shape, dtype))


class Array:
    @classmethod
    def over(cls, framework, block, memory):
        array = object.__new__(cls)
        array.framework, array.block, array.memory = framework, block, memory
        array.shape, array.strides, array.size, array.ndim = memory.shape, memory.strides, memory.size, memory.ndim
        array.address, array.ordinal = memory.ctypes.data, framework.card.pool_of(int(block)).ordinal
        return array

    dtype = property(lambda self: self.memory.dtype)

    def __getitem__(self, subscript):
        return self.over(self.framework, self.block, self.memory[subscript])

    def fill(self, values):
        """Later, on the current stream."""
        self.framework.card.put(self.framework.stream, functools.partial(np.copyto, self.memory, np.array(values)))
        return self

    def values(self):
        """As the current stream sees them."""
        self.framework.card.drain(self.framework.stream)
        return self.memory.copy()

    def interface(self, stream):
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.memory.dtype.str}
        return layout | {"data": (self.address, False), "stream": stream, "version": 3}


def cupy(framework):
    class ndarray(Array):
        def __new__(cls, shape, dtype):
            return framework.empty(cls, shape, dtype)

        data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=self.ordinal))
        __cuda_array_interface__ = property(lambda self: self.interface(framework.stream or 1))

    cuda = SimpleNamespace(get_current_stream=lambda ordinal: SimpleNamespace(ptr=framework.stream))
    return ndarray, {"cupy": module("cupy", ndarray=ndarray, cuda=cuda)}


def pycuda(framework):
    class GPUArray(Array):
        def __new__(cls, shape, dtype, gpudata):
            return cls.over(framework, gpudata, at(int(gpudata), shape, dtype))

        gpudata = property(lambda self: self.address)
        __cuda_array_interface__ = property(lambda self: self.interface(None))

    return GPUArray, {"pycuda.gpuarray": module("pycuda.gpuarray", GPUArray=GPUArray)}


def torch(framework):
    class Tensor(Array):
        requires_grad = is_nested = is_cpu = False
        is_cuda, layout = True, "strided"
        detach = resolve_neg = lambda self: self

        def is_neg(self):
            return False

        def numel(self):
            return self.size

        def data_ptr(self):
            return self.address

        def get_device(self):
            return self.ordinal

        def stride(self):
            return tuple(stride // self.memory.itemsize for stride in self.strides)

    def guards(example, dynamic_dims_sizes, dynamic_dims_strides):
        def facts(tensor):
            return tensor.dtype, tensor.shape, tensor.strides, tensor.ordinal, tensor.requires_grad

        expected = facts(example)
        return SimpleNamespace(check=lambda value: type(value) is Tensor and facts(value) == expected)

    def empty(shape, strides, dtype):
        return framework.empty(Tensor, shape, dtype)

    made = module("torch", Tensor=Tensor, strided="strided", grad=True, written=collections.deque(maxlen=1))
    vars(made).update({scalar.dtype.name: scalar.dtype for scalar in SCALAR_TYPES.values()})
    made.is_grad_enabled = lambda: made.grad
    made.autograd = SimpleNamespace(
        graph=SimpleNamespace(increment_version=made.written.append), forward_ad=SimpleNamespace(_current_level=-1)
    )
    made._C = SimpleNamespace(
        _cuda_getCurrentRawStream=lambda ordinal: framework.stream,
        _dynamo=SimpleNamespace(guards=SimpleNamespace(TensorGuards=guards, _empty_strided_cuda=empty)),
    )
    return Tensor, {"torch": made}


def jax(framework):
    """All its work is on a stream that it does not name."""
    device = type("Device", (), {"platform": "gpu", "local_hardware_id": 0})()
    Layout, Format = collections.namedtuple("Layout", "major_to_minor"), collections.namedtuple("Format", "layout")

    class JaxArray(Array):
        sharding = SimpleNamespace(memory_kind="device")
        format = property(lambda self: Format(Layout(tuple(np.argsort(np.negative(self.strides), kind="stable")))))

        def is_deleted(self):
            return False

        def devices(self):
            return {device}

        def block_until_ready(self):
            self.values()
            return self

        def unsafe_buffer_pointer(self):
            return self.address

    framework.local.stream = 77
    made = module("jax", Array=JaxArray, local_devices=lambda backend: [device])
    made.enable_x64 = made.ensure_compile_time_eval = contextlib.nullcontext
    made.numpy = SimpleNamespace(empty=lambda shape, dtype, device: framework.empty(JaxArray, shape, dtype).fill(False))
    return JaxArray, {"jax": made, "jax.core": module("jax.core", Tracer=type("Tracer", (), {}))}


def install(monkeypatch):
    """Gives the card and the libraries. rise's GPU modules are loaded anew, and forgotten with the patch."""
    import rise.runtime.gpu
    from rise.runtime import device

    card = Card()
    driver, bindings = pycuda_driver(card), cuda_bindings(card)
    modules = {"pycuda": module("pycuda", driver=driver), "pycuda.driver": driver}
    modules |= {"cuda": module("cuda"), "cuda.bindings": module("cuda.bindings", driver=bindings)}
    libraries = {}
    for make in (torch, cupy, pycuda, jax):
        framework = libraries[make.__name__] = Framework(card, has_graph_pools=make is torch)
        framework.cls, own = make(framework)
        modules |= own
    for name, made in modules.items():
        monkeypatch.setitem(sys.modules, name, made)
    for found in pkgutil.iter_modules(rise.runtime.gpu.__path__):
        for names, name in ((sys.modules, f"rise.runtime.gpu.{found.name}"), (vars(rise.runtime.gpu), found.name)):
            monkeypatch.setitem(names, name, None)
            del names[name]
    monkeypatch.setenv("RISE_DEVICE", "cuda")
    monkeypatch.setattr(device, "has_driver", lambda: True)
    monkeypatch.setattr("rise.runtime.gpu.card.cubin_of", lambda source, arch: source)
    monkeypatch.setattr(sys.modules["rise.program"], "has_unlike_gpus", device.has_unlike_gpus.__wrapped__)
    return card, libraries
