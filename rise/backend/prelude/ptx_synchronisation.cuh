DEVICE void named_barrier(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// True in one lane of a whole warp, the same one each time. Unlike a test of the lane, the compiler knows that.
DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// For a kernel that may have started early. The next such kernel may then start wherever there is room.
DEVICE void await_earlier_kernels() {
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

DEVICE void barrier_init(u32 bar, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(bar), "r"(count) : "memory");
}

DEVICE void barrier_init_fence() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// Arrives, and makes the phase wait for so many bytes of TMA loads as well.
DEVICE void barrier_expect(u32 bar, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(bar), "r"(bytes) : "memory");
}

DEVICE void barrier_arrive(u32 bar) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(bar) : "memory"); }

DEVICE void barrier_arrive_at(u32 bar, u32 block_rank) {
  asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
               " mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(bar), "r"(block_rank) : "memory");
}

// Waits until the phase with this parity is over.
DEVICE void barrier_wait(u32 bar, u32 parity) {
  asm volatile("{ .reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
               " @!over bra AGAIN; }" ::"r"(bar), "r"(parity) : "memory");
}

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// ptxas may move uses of the results above the last wait, and then serialises all products to be safe. It moves
// nothing across a loop, so that wait stands in one, which never repeats.
template <int PENDING> DEVICE void wgmma_wait() {
  if constexpr (PENDING) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
  else asm volatile("{ .reg .pred never; AGAIN: wgmma.wait_group.sync.aligned 0;"
                    " setp.eq.u32 never, %0, 0; @never bra.uni AGAIN; }" ::"r"(gridDim.x) : "memory");
}

// Stops the compiler from moving a use of an accumulator across a wait.
DEVICE void pin(f32& accumulator) { asm volatile("" : "+f"(accumulator) :: "memory"); }
template <class Word> DEVICE void pin(Word& word) { asm volatile("" : "+r"(word) :: "memory"); }

template <int COUNT> DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> DEVICE void claim_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT)); }
