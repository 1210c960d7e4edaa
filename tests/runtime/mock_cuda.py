"""Cards on the host, behind the names of PyCUDA and cuda-bindings, and array libraries that live on them.

It runs plain kernels, compiled by g++. Like a real card at its worst, a stream does nothing until something waits for
it, no stream waits for another unless told to, and freed memory is handed out again at once. Code, memory and
streams work only in their own card's context, and a stream's thousands say which card that is.
"""

import collections
import contextlib
import ctypes
import enum
import functools
import itertools
import math
import pkgutil
import re
import subprocess
import sys
import tempfile
import threading
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np

from rise.ir.types import SCALAR_TYPES

PRIMARY_CONTEXT = 1000
Gpu = collections.namedtuple("Gpu", "name capability multiprocessors")
GPUS = Gpu("mock H100", (9, 0), 132), Gpu("mock A100", (8, 0), 108), Gpu("mock H100 PCIe", (9, 0), 114)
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
Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2, "CUDA_ERROR_INVALID_CONTEXT": 201})
OK = Status.CUDA_SUCCESS


class Error(Exception):
    pass


class OutOfMemory(Error):
    pass


class Pool:
    """A library's."""

    def __init__(self, card, ordinal, context=None):
        self.card, self.ordinal, self.context = card, ordinal, context or PRIMARY_CONTEXT + ordinal
        self.free, self.active_bytes, self.managed_bytes = collections.defaultdict(list), 0, 0
        card.opened.add(ordinal)

    def allocate(self, size):
        address = self.free[size].pop() if self.free[size] else self.fresh(size)
        self.active_bytes += size
        return Block(self, size, address)

    def fresh(self, size):
        address = self.card.fresh(size, self)
        self.managed_bytes += size
        return address

    def put_back(self, size, address):
        self.free[size].append(address)
        self.active_bytes -= size


class DeviceMemoryPool(Pool):
    """PyCUDA's."""

    @property
    def held_blocks(self):
        return sum(map(len, list(self.free.values())))

    def allocate(self, size):
        assert self.card.current == self.ordinal
        return super().allocate(size)

    def fresh(self, size):
        try:
            return super().fresh(size)
        except MemoryError:
            self.free_held()
        try:
            return super().fresh(size)
        except MemoryError as error:
            raise OutOfMemory(str(error)) from None

    def put_back(self, size, address):
        if not self.held_blocks and not self.card.stack:
            self.card.faults.append("PyCUDA aborts: a block came back to an empty pool outside any context")
        super().put_back(size, address)

    def free_held(self):
        assert self.card.current == self.ordinal
        for size, addresses in list(self.free.items()):
            while addresses:
                self.card.give_back(addresses.pop())
                self.managed_bytes -= size


class Block:
    def __init__(self, pool, size, address):
        self.address, self.free = address, weakref.finalize(self, pool.put_back, size, address)
        self.free.atexit = False

    def __int__(self):
        return self.address


class Launch(functools.partial):
    """Work that is a kernel, and no copy or fill."""


class Card:
    def __init__(self):
        self.streams, self.done = collections.defaultdict(collections.deque), collections.Counter()
        self.captures, self.graphs, self.handles = {}, [], itertools.cycle(range(100, 1000))
        self.allocations, self.used, self.capacity = {}, 0, 1 << 30
        self.pinned, self.copies, self.is_spoilt = [], collections.Counter(), False
        self.lock, self.local = threading.RLock(), threading.local()
        self.opened, self.faults, self.version, self.total_bytes = set(), [], 13000, 1 << 30

    @property
    def stack(self):
        """The thread's contexts, by their cards' ordinals."""
        return vars(self.local).setdefault("stack", [])

    @property
    def current(self):
        assert self.stack, "no context is current"
        return self.stack[-1]

    def set_device(self, ordinal):
        """As CUDA's runtime does: the context takes the place of the current one."""
        self.stack[-1:] = [ordinal]
        self.opened.add(ordinal)

    def queue(self, stream, ordinal=None):
        """A stream's place in `streams`. The legacy stream of card n is at -n."""
        ordinal = self.current if ordinal is None else ordinal
        assert not int(stream) or int(stream) // 1000 == ordinal, "the stream is another card's"
        return int(stream) or -ordinal

    def unsafe(self, result=None):
        """Such a call spoils any capture that is under way, unless the thread's mode is the relaxed one."""
        self.is_spoilt |= bool(self.captures) and not getattr(self.local, "mode", "").endswith("RELAXED")
        return OK, result

    def require_room(self, size):
        if self.used + size > self.capacity:
            raise MemoryError("cuMemAlloc failed: out of memory")

    def fresh(self, size, pool):
        self.require_room(size)
        memory = np.full(size + 256, 0xFF, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % 256
        self.allocations[address], self.used = (memory, size, pool), self.used + size
        return address

    def give_back(self, address):
        self.unsafe()
        self.drain_in_turns()
        self.used -= self.allocations.pop(address)[1]

    def allocation_of(self, address):
        found = (each for start, each in list(self.allocations.items()) if 0 <= address - start < each[1])
        return next(found, None)

    def pool_of(self, address):
        return self.allocation_of(address)[2]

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
        return self.put(self.queue(stream), lambda: ctypes.memmove(int(destination), int(source), size))

    def fill(self, bits, address, value, count, stream=0):
        data = value.to_bytes(bits // 8, "little") * count
        return self.put(self.queue(stream), lambda: ctypes.memmove(address, data, len(data)))

    def function(self, module, name):
        source, ordinal = module
        declared = re.search(rf"void {name}\((.*?)\)", source)[1].split(",")
        widths = [128 if "TensorMap" in text else 4 if re.search(r"float \w", text) else 8 for text in declared]
        offsets = itertools.accumulate(itertools.pairwise(widths), _next_offset, initial=0)
        code = getattr(compiled(source), f"run_{name}")
        return SimpleNamespace(code=code, ordinal=ordinal, places=list(zip(offsets, widths, strict=True)))

    def launch(self, function, blocks, threads, pointer, stream):
        assert function.ordinal == self.current, "the kernel was loaded in another context"
        assert all((pointer + at) % 64 == 0 for at, width in function.places if width == 128)
        packed = ctypes.string_at(pointer, function.code(ctypes.c_void_p(pointer), 0, 0))
        for word in np.frombuffer(packed, "u8", len(packed) // 8).tolist():
            found = self.allocations.get(word)
            assert not found or found[2].ordinal == self.current, "the memory is another card's"
        return self.put(self.queue(stream), Launch(function.code, packed, blocks, threads))


def _next_offset(offset, widths):
    """A tensor map is aligned in the constant bank, and so only to 16 bytes among the parameters."""
    end = offset + widths[0]
    return end + -end % min(widths[1], 16)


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


def libcuda(card):
    def version(result):
        result.contents.value = card.version

    def encode(result, kind, rank, address, shape, strides, box, *_):
        """The map starts with its address, and then its type, its rank and the first of each list."""
        words = address.value, kind, rank, shape[0], strides[0], box[0]
        ctypes.memmove(result, np.array(words, "u8").tobytes(), 8 * len(words))
        return int(bool(ctypes.addressof(result) % 64 or not card.stack))

    return SimpleNamespace(cuDriverGetVersion=version, cuTensorMapEncodeTiled=encode)


def pycuda_driver(card):
    def function(module, name):
        found = card.function(module, name)

        def launch(grid, block, packed, shared, stream):
            card.launch(found, grid[0], block[0], np.frombuffer(packed, "u1").ctypes.data, 0)

        return SimpleNamespace(_launch_kernel=launch, get_attribute=lambda _: 1 << 15)

    def load(source):
        try:
            card.require_room(len(source))
        except MemoryError as error:
            raise OutOfMemory(str(error)) from None
        return SimpleNamespace(get_function=functools.partial(function, (source, card.current)))

    def blocking(destination, source, size):
        card.copy("pageable", destination, source, size, 0)
        card.drain(card.queue(0))

    class Device:
        count = GPUS.__len__

        def __init__(self, ordinal):
            self.ordinal, self.gpu = ordinal, GPUS[ordinal]
            self.name, self.compute_capability = lambda: self.gpu.name, lambda: self.gpu.capability
            self.get_attribute, self.total_memory = lambda _: self.gpu.multiprocessors, lambda: card.total_bytes

        def retain_primary_context(self):
            card.opened.add(self.ordinal)
            return SimpleNamespace(
                push=lambda: card.stack.append(self.ordinal),
                pop=lambda: card.stack.pop(),
                synchronize=card.drain_in_turns,
                handle=PRIMARY_CONTEXT + self.ordinal,
            )

    return module(
        "pycuda.driver",
        Error=Error,
        init=lambda: None,
        MemoryError=OutOfMemory,
        Device=Device,
        device_attribute=Names(),
        function_attribute=Names(),
        DeviceMemoryPool=lambda: DeviceMemoryPool(card, card.current),
        module_from_buffer=load,
        memcpy_htod=lambda address, array: blocking(address, array.ctypes.data, array.size),
        memcpy_dtoh=lambda array, address: blocking(array.ctypes.data, address, array.size),
        memcpy_dtod=lambda *args: card.copy("device", *args, 0),
        **{f"memset_d{bits}": functools.partial(card.fill, bits) for bits in (8, 16, 32)},
    )


def cuda_bindings(card):
    def launch(configuration, function, pointers, _):
        first = ctypes.c_void_p.from_address(pointers).value
        return card.launch(function, configuration.gridDimX, configuration.blockDimX, first, configuration.hStream)

    def parameter(function, index):
        if card.version < 12040:
            raise RuntimeError('Function "cuFuncGetParamInfo" not found')
        return OK, *function.places[index]

    def record(event, stream):
        event[:] = card.end_of(card.queue(stream))
        return (OK,)

    def wait(stream, event, _):
        card.end_of(stream := card.queue(stream))
        return card.put(stream, functools.partial(card.drain, *event))

    def synchronise(stream):
        card.unsafe()
        return card.drain(card.queue(stream))

    def pinned(size, _):
        card.pinned.append(np.empty(size, np.uint8))
        return OK, card.pinned[-1].ctypes.data

    def attribute(name, address):
        _, size, pool = card.allocation_of(address)
        return OK, {"CONTEXT": pool.context, "ORDINAL": pool.ordinal, "SIZE": size}[name.rpartition("_")[2]]

    def begin(stream, _):
        card.captures[stream] = []
        return (OK,)

    def exchange_mode(mode):
        before, card.local.mode = getattr(card.local, "mode", "GLOBAL"), mode
        return OK, before

    def instantiate(graph, _):
        card.unsafe()
        if card.used >= card.capacity:
            return Status.CUDA_ERROR_OUT_OF_MEMORY, None
        card.graphs.append(graph)
        return OK, graph

    def graph_memory(size, stream):
        assert stream in card.captures
        return OK, card.fresh(size, Pool(card, card.current))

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
        cuModuleLoadData=lambda source: card.unsafe((source, card.current)),
        cuGraphExecDestroy=card.unsafe,
        cuThreadExchangeStreamCaptureMode=exchange_mode,
        cuModuleGetFunction=lambda module, name: (OK, card.function(module, name.decode())),
        cuFuncGetParamInfo=parameter,
        cuCtxGetDevice=lambda: (OK, card.current) if card.stack else (Status.CUDA_ERROR_INVALID_CONTEXT, None),
        cuFuncGetAttribute=lambda *_: (OK, 1 << 15),
        cuLaunchKernelEx=launch,
        cuEventCreate=lambda _: (OK, [0, 0]),
        cuEventRecord=record,
        cuEventSynchronize=lambda event: card.drain(*event),
        cuStreamWaitEvent=wait,
        cuStreamSynchronize=synchronise,
        cuStreamIsCapturing=lambda stream: (OK, int(card.queue(stream) in card.captures)),
        cuStreamCreate=lambda _: (OK, 1000 * card.current + next(card.handles)),
        cuStreamBeginCapture=begin,
        cuStreamEndCapture=lambda stream: (OK, card.captures.pop(stream)),
        cuGraphInstantiate=instantiate,
        cuGraphLaunch=lambda graph, stream: card.put(card.queue(stream), lambda: [work() for work in graph]),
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
    """What the libraries share: a current stream for each thread and card, and a pool for each stream."""

    def __init__(self, card, has_graph_pools):
        self.card, self.has_graph_pools, self.pools, self.local = card, has_graph_pools, {}, threading.local()

    def stream_for(self, ordinal):
        return vars(self.local).get(ordinal, 0)

    def queue_for(self, ordinal):
        return self.card.queue(self.stream_for(ordinal), ordinal)

    @contextlib.contextmanager
    def on(self, stream):
        before, vars(self.local)[stream // 1000] = self.stream_for(stream // 1000), stream
        try:
            yield
        finally:
            vars(self.local)[stream // 1000] = before

    def array(self, values, **where):
        """Its values arrive later, on the current stream."""
        return self.empty(self.cls, values.shape, values.dtype, **where).fill(values)

    def empty(self, cls, shape, dtype, ordinal=0, context=None):
        queue = self.queue_for(ordinal)
        graph = id(self.card.captures.get(queue)) if self.has_graph_pools else None
        pool = self.pools.setdefault((queue, graph, context), Pool(self.card, ordinal, context))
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
    queue = property(lambda self: self.framework.queue_for(self.ordinal))

    def __getitem__(self, subscript):
        return self.over(self.framework, self.block, self.memory[subscript])

    def fill(self, values):
        """Later, on the current stream."""
        self.framework.card.put(self.queue, functools.partial(np.copyto, self.memory, np.array(values)))
        return self

    def values(self):
        """As the current stream sees them."""
        self.framework.card.drain(self.queue)
        return self.memory.copy()

    def interface(self, stream):
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.memory.dtype.str}
        return layout | {"data": (self.address, False), "stream": stream, "version": 3}


def cupy(framework):
    class ndarray(Array):
        def __new__(cls, shape, dtype):
            """On the runtime's current device, which is that of the current context."""
            return framework.empty(cls, shape, dtype, (framework.card.stack or [0])[-1])

        data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=self.ordinal))
        __cuda_array_interface__ = property(lambda self: self.interface(framework.stream_for(0) or 1))

    cuda = SimpleNamespace(get_current_stream=lambda ordinal: SimpleNamespace(ptr=framework.stream_for(ordinal)))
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

    def current():
        """A device that was chosen while it had no context is only noted, and hides the driver's current context."""
        return vars(framework.local).get("deferred", (framework.card.stack or [0])[-1])

    def empty(shape, dtype, device):
        ordinal, before = int(device.removeprefix("cuda:")), current()
        if ordinal != before or "deferred" in vars(framework.local):
            vars(framework.local).pop("deferred", None)
            framework.card.set_device(ordinal)
            if before in framework.card.opened:
                framework.card.set_device(before)
            else:
                framework.local.deferred = before
        return framework.empty(Tensor, shape, dtype, ordinal)

    def empty_here(shape, strides, dtype):
        return empty(shape, dtype, f"cuda:{current()}")

    made = module("torch", Tensor=Tensor, strided="strided", grad=True, written=collections.deque(maxlen=1))
    vars(made).update({scalar.dtype.name: scalar.dtype for scalar in SCALAR_TYPES.values()})
    made.empty, made.cuda = empty, SimpleNamespace(device_count=GPUS.__len__)
    made.is_grad_enabled = lambda: made.grad
    made.autograd = SimpleNamespace(
        graph=SimpleNamespace(increment_version=made.written.append), forward_ad=SimpleNamespace(_current_level=-1)
    )
    made._C = SimpleNamespace(
        _cuda_getCurrentRawStream=framework.stream_for,
        _cuda_getDevice=current,
        _dynamo=SimpleNamespace(guards=SimpleNamespace(TensorGuards=guards, _empty_strided_cuda=empty_here)),
    )
    return Tensor, {"torch": made}


def jax(framework):
    """All its work is on a stream that it does not name."""
    devices = [collections.namedtuple("Device", "platform local_hardware_id")("gpu", n) for n in range(len(GPUS))]
    defaults = devices[:1]
    Layout, Format = collections.namedtuple("Layout", "major_to_minor"), collections.namedtuple("Format", "layout")

    class JaxArray(Array):
        sharding = SimpleNamespace(memory_kind="device")
        format = property(lambda self: Format(Layout(tuple(np.argsort(np.negative(self.strides), kind="stable")))))

        def is_deleted(self):
            return False

        def devices(self):
            return {devices[self.ordinal]}

        def block_until_ready(self):
            self.values()
            return self

        def unsafe_buffer_pointer(self):
            return self.address

    @contextlib.contextmanager
    def default_device(device):
        defaults.append(device)
        try:
            yield
        finally:
            defaults.pop()

    def empty(shape, dtype, device):
        """It is made on the default device, and then copied."""
        framework.card.opened.add(defaults[-1].local_hardware_id)
        return framework.empty(JaxArray, shape, dtype, device.local_hardware_id).fill(False)

    framework.stream_for = lambda ordinal: 1000 * ordinal + 77
    made = module("jax", Array=JaxArray, local_devices=lambda backend: devices, default_device=default_device)
    made.enable_x64 = made.ensure_compile_time_eval = contextlib.nullcontext
    made.numpy = SimpleNamespace(empty=empty)
    return JaxArray, {"jax": made, "jax.core": module("jax.core", Tracer=type("Tracer", (), {}))}


def install(monkeypatch):
    """Gives the card and the libraries. rise's GPU modules are loaded anew, and forgotten with the patch."""
    import rise.runtime.gpu
    from rise.runtime import device, interop
    from rise.runtime.gpu import nvcc

    card = Card()
    driver, bindings = pycuda_driver(card), cuda_bindings(card)
    modules = {"pycuda": module("pycuda", driver=driver), "pycuda.driver": driver}
    modules |= {"cuda": module("cuda"), "cuda.bindings": module("cuda.bindings", driver=bindings, __version__="13.0.3")}
    libraries = {}
    for make in (torch, cupy, pycuda, jax):
        framework = libraries[make.__name__] = Framework(card, has_graph_pools=make is torch)
        framework.cls, own = make(framework)
        modules |= own
    for name, made in modules.items():
        monkeypatch.setitem(sys.modules, name, made)
    for found in pkgutil.iter_modules(rise.runtime.gpu.__path__):
        if found.name in ("nvcc", "versions"):  # they import no driver, and the doctor holds them
            continue
        for names, name in ((sys.modules, f"rise.runtime.gpu.{found.name}"), (vars(rise.runtime.gpu), found.name)):
            monkeypatch.setitem(names, name, None)
            del names[name]
    arrays = vars(interop.library_of_class(libraries["pycuda"].cls))
    monkeypatch.setitem(arrays, "_context_of", None)
    del arrays["_context_of"]
    monkeypatch.setenv("RISE_DEVICE", "cuda")
    monkeypatch.setattr(device, "has_driver", lambda: True)
    monkeypatch.setattr(device, "libcuda", functools.partial(libcuda, card))
    monkeypatch.setattr(nvcc, "find_nvcc", lambda: "nvcc")
    monkeypatch.setattr(nvcc, "version_of", lambda _: "Cuda compilation tools, release 13.0, V13.0.88")
    monkeypatch.setattr("rise.runtime.gpu.card.cubin_of", lambda source, arch: source)
    monkeypatch.setattr(sys.modules["rise.api.program"], "has_unlike_gpus", device.has_unlike_gpus.__wrapped__)
    return card, libraries
