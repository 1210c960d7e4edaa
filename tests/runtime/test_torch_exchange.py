"""PyTorch's tensors: CUDA ones on a GPU, and CPU ones everywhere."""

import handwritten_plans as plans
import pytest

import rise
from rise.ir.errors import RiseError
from rise.ir.types import Memory
from rise.runtime.arrays import to_device
from rise.runtime.describe import describe, signature
from rise.runtime.device import current_device, device_kind
from rise.runtime.executable import Executable
from rise.runtime.interop import library_of

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(device_kind() != "cuda" or not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def where(request):
    return request.param


def test_tensors_in_tensors_out(prepare, where):
    whole = torch.randn(40, 40, device=where).bfloat16()
    for x in (whole[:12, :7].contiguous(), whole.T[1:13, :14:2], whole[0, :7].expand(12, 7)):
        result = prepare(plans.transpose_bf16(12, 7), x)((x,), None)
        assert (result.dtype, result.device) == (x.dtype, x.device) and torch.equal(result, x.T)


def test_out(prepare, where):
    x = torch.randn(40, 40, device=where)
    expected, call = x.T.clone(), prepare(plans.transpose(40, 40), x)
    for out in (torch.empty_like(x), torch.empty_like(x).T, x):
        version = out._version
        assert call((x,), out) is out and torch.equal(out, expected) and out._version > version


def test_empty_and_lazily_negated_tensors(prepare, where):
    for x in (torch.empty(0, device=where), torch.randn(1, dtype=torch.cfloat, device=where).conj().imag):
        assert torch.equal(prepare(plans.axpy(), 1, x, x)((1, x, x), None), 2 * x)


def test_gradients_are_never_dropped_silently(prepare, where):
    x = torch.nn.Parameter(torch.ones(8, device=where))
    with torch.no_grad():
        call, key = prepare(plans.axpy(), 1, x, x), signature((x,))
        assert call((1, x, x), None).tolist() == [2] * 8
    assert signature((x,)) != key
    with pytest.raises(RiseError, match="requires gradients"):
        describe(x)
    with pytest.raises(RiseError, match="requires gradients"):
        call((1, x.detach(), x.detach()), x)


def test_refused_tensors():
    for x in (torch.zeros(2, dtype=torch.cfloat), torch.eye(2).to_sparse(), torch.zeros(2, device="meta")):
        with pytest.raises(RiseError):
            signature((x,)), describe(x)


@needs_gpu
def test_cuda_tensors_are_not_copied():
    x = torch.zeros(8, 8, dtype=torch.bfloat16, device="cuda")
    assert describe(x[:, 1::2]).memories == (Memory("global", (8, 2), 2),)
    assert to_device(x).views[0].address == x.data_ptr()
    ours = to_device([1.0, 2.0, 3.0])
    torch.as_tensor(ours[1:], device="cuda").zero_()
    assert ours.numpy().tolist() == [1, 0, 0]


@needs_gpu
@pytest.mark.parametrize("mixed", [False, True])
def test_side_streams(prepare, mixed):
    x, y = torch.zeros(1 << 20, device="cuda"), torch.ones(1 << 20, device="cuda")
    args = (x, to_device(y) if mixed else y)
    call = prepare(plans.sum_and_difference(), *args)
    call(args, None)
    torch.cuda.synchronize()
    for value in (2, 3):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            x.fill_(value)
            total, _ = call(args, None)
            x.zero_()
            assert total.min().item() == total.max().item() == value + 1
        torch.cuda.synchronize()


@needs_gpu
def test_a_long_loop_can_be_captured_in_a_graph():
    args = (torch.zeros(99, device="cuda"), 1.5, 7, 0)
    call, graph = Executable(plans.relaxing(301)).bound(args), torch.cuda.CUDAGraph()
    call(args, None)
    with torch.cuda.graph(graph):
        found, last = call(args, None)
    graph.replay()
    assert found.tolist() == [3] * 99 and last.item() == 308


@needs_gpu
def test_a_bound_call_can_be_captured_in_a_graph():
    x, y = torch.zeros(99, device="cuda"), torch.ones(99, device="cuda")
    call, graph = Executable(plans.sum_and_difference()).bound((x, y)), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch asks for a warm-up on a side stream
        call((x, y), None)
    with torch.cuda.graph(graph):
        total, _ = call((x, y), None)
    x.fill_(4)
    graph.replay()
    assert total.tolist() == [5] * 99


def test_other_ways_of_differentiating_are_refused(prepare, where):
    x = torch.ones(8, device=where)
    call = prepare(plans.axpy(), 1, x, x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RiseError, match="requires gradients"):
        call((1, x, torch.autograd.forward_ad.make_dual(x, x)), None)
    for transform in (torch.func.grad, torch.vmap):
        with pytest.raises(RiseError, match="torch_operator"):
            transform(lambda v: rise.program(lambda v: v.sum())(v))(x)


def test_the_quick_test_passes_only_tensors_like_its_example(where):
    x = torch.ones(4, 4, device=where)
    matches = library_of(x).matcher(x)
    others = [1.0, x.T, x[:3], x.int(), x.to("meta"), x.to_sparse(), torch._neg_view(x), x.clone().requires_grad_()]
    assert matches(x + 1) and not any(map(matches, others))


@needs_gpu
def test_a_cpu_tensor_does_not_mix_with_cuda_ones():
    with pytest.raises(RiseError, match="one device"):
        Executable(plans.axpy())((1, torch.ones(3), torch.ones(3, device="cuda")))


@needs_gpu
def test_dlpack_orders_a_side_stream_and_keeps_the_memory():
    x, add = to_device(torch.ones(1 << 20).numpy()), Executable(plans.axpy())
    add((1, x, x))
    torch.cuda._sleep(20_000_000)
    result = add((2, x, x))
    with torch.cuda.stream(torch.cuda.Stream()):
        shared = torch.from_dlpack(result)
        early = shared.min()
        torch.cuda._sleep(20_000_000)
        late = shared.max()
        del result, shared
        add((8, x, x))
        assert early.item() == late.item() == 3


@needs_gpu
def test_a_result_gets_the_pools_idle_memory_when_the_card_is_full():
    torch.cuda.empty_cache()
    rise.release_memory()
    size, card = torch.cuda.mem_get_info()[0] // 8, current_device()
    x = torch.ones(size // 4, device="cuda")
    card.reserve(3 * size // 2)
    filler = torch.empty(torch.cuda.mem_get_info()[0] - size // 2, dtype=torch.uint8, device="cuda")
    assert Executable(plans.axpy()).bound((1, x, x))((1, x, x), None)[-1].item() == 2
    del x, filler
    torch.cuda.empty_cache()


@needs_gpu
def test_memory_may_go_back_during_a_capture():
    x, graph = torch.ones(99, device="cuda"), torch.cuda.CUDAGraph()
    current_device().reserve(1 << 26)
    with torch.cuda.graph(graph):
        doubled = 2 * x
        rise.release_memory()
    graph.replay()
    assert doubled.tolist() == [2] * 99
