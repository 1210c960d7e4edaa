// Stacks to run threads on, and switching between them.
#pragma once
#include <sys/mman.h>
#include <ucontext.h>

#include "machine.h"

namespace emu {

// Twice the local memory that a thread may have on the card.
constexpr u64 STACK_BYTES = 1 << 20;

struct Fiber {
  u8* stack = nullptr;
  bool started = false;
  void* resume_point[5];

  bool allocate() {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    void* memory = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) return false;
    madvise(memory, STACK_BYTES, MADV_NOHUGEPAGE);
    stack = (u8*)memory;
    return true;
  }
};

void fiber_main();

// ucontext makes a system call at each switch, so it only starts fibers.
[[noreturn]] __attribute__((noinline)) static void start(Fiber& fiber) {
  static ucontext_t context;
  static u32 stagger = 0;  // keeps the tops of the stacks out of each other's cache sets
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack;
  context.uc_stack.ss_size = STACK_BYTES - (stagger += 5 * 64) % 65536;
  makecontext(&context, fiber_main, 0);
  fiber.started = true;
  setcontext(&context);
  __builtin_trap();
}

[[noreturn]] __attribute__((noinline)) static void jump_to(Fiber& fiber) {
  if (!fiber.started) start(fiber);
  __builtin_longjmp(fiber.resume_point, 1);
}

// Opaque to the optimiser, since any memory may change before it returns.
__attribute__((noipa)) static void switch_fiber(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.resume_point)) jump_to(to);
}

}  // namespace emu
