// Tensor cores: ldmatrix, stmatrix, and contractions on fragments and on wgmma descriptors.
#pragma once
#include "accesses.h"

namespace emu {

struct MatrixMove {
  u32* registers;
  u32 address;
};

// Lane 8i + r gives the address of row r of matrix i. Of that matrix, lane l holds in register i two neighbours:
// row l / 4, from column 2 * (l % 4); transposed, rows and columns trade places.
static void move_matrices(const Team& warp, int count, bool transpose, bool store) {
  const char* const instruction = store ? "stmatrix" : "ldmatrix";
  Access rows;
  for (int giver = 0; giver < 8 * count; giver++) {
    const Thread& thread = warp.members[giver];
    const u32 offset = shared_offset(warp.request<MatrixMove>(giver).address, 16, 16, instruction);
    if (store) write_shared(thread, *thread.block, offset, 16, thread.now, instruction);
    else read_shared(thread, offset, 16, instruction);
    if (launch.counts) rows.push_back({offset, 16, u32(giver)});
    u16* const row = (u16*)(thread.block->shared + offset);
    for (int column = 0; column < 8; column++) {
      const int place = transpose ? 8 * column + giver % 8 : giver % 8 * 8 + column;
      u16& held = ((u16*)warp.request<MatrixMove>(place / 2).registers)[giver / 8 * 2 + place % 2];
      if (store) row[column] = held;
      else held = row[column];
    }
  }
  if (launch.counts) {
    count_shared_bytes(16 * rows.size(), store);
    count_shared_access(rows, *launch.counts);
  }
  order_memory(warp.meeting, current);  // the warp executes it as one
}

void load_matrices(u32* registers, u32 address, int count, bool transpose) {
  check(registers, 4 * count, 4, true);
  const MatrixMove move = {registers, address};
  together(32, "ldmatrix", &move, [=](const Team& warp) { move_matrices(warp, count, transpose, false); });
}

void store_matrices(const u32* registers, u32 address) {
  const MatrixMove move = {(u32*)registers, address};
  together(32, "stmatrix", &move, [](const Team& warp) { move_matrices(warp, 4, false, true); });
}

// For each thread and slot in turn, the index of its element in the dense matrix.
struct Layout {
  Position (*position)(int, int);
  int threads, slots, rows, columns;
  std::vector<u32> indices;
};
static std::vector<Layout> layouts;

static const std::vector<u32>& indices_of(const Operand& operand, int threads, int rows, int columns) {
  for (const Layout& known : layouts)
    if (known.position == operand.position && known.threads == threads && known.slots == operand.slots &&
        known.rows == rows && known.columns == columns)
      return known.indices;
  layouts.push_back({operand.position, threads, operand.slots, rows, columns});
  std::vector<u32>& indices = layouts.back().indices;
  std::vector<u8> held(rows * columns);
  for (int thread = 0; thread < threads; thread++)
    for (int slot = 0; slot < operand.slots; slot++) {
      const Position at = operand.position(thread, slot);
      if (at.row < 0 || at.row >= rows || at.column < 0 || at.column >= columns)
        fail("has a fragment that puts a slot at (%d, %d) of a %d x %d matrix", at.row, at.column, rows, columns);
      indices.push_back(at.row * columns + at.column);
      held[indices.back()] = true;
    }
  if (memchr(held.data(), 0, held.size()))
    fail("has a fragment that leaves out part of its %d x %d matrix", rows, columns);
  return indices;
}

static inline void copy_element(u8* to, const u8* from, int bytes) {
  if (bytes == 2) *(u16*)to = *(const u16*)from;
  else if (bytes == 4) *(u32*)to = *(const u32*)from;
  else memcpy(to, from, bytes);
}

// Calls `visit(element in its register, element in the dense matrix, bytes)`.
template <class Registers, class Visit>
static void for_each_slot(const Operand& operand, int threads, int rows, int columns, u8* dense, Registers registers,
                          Visit visit) {
  const u32* index = indices_of(operand, threads, rows, columns).data();
  const int bytes = operand.element_bytes, slots = operand.slots;
  for (int thread = 0; thread < threads; thread++) {
    u8* const held = (u8*)registers(thread);
    for (int slot = 0; slot < slots; slot++) visit(held + slot * bytes, dense + *index++ * bytes, bytes);
  }
}

static void from_register(const u8* held, u8* dense, int bytes) { copy_element(dense, held, bytes); }

// The address of element (`outer`, `depth`), where `outer` is a row of A or a column of B. A matrix is made of
// groups of 8 lines, each line as wide as the swizzle, or 16 bytes with none.
static u32 described_address(const Operand& operand, u32 outer, u32 depth) {
  const auto field = [&](int bit) { return u32(operand.descriptor >> bit & 0x3fff) << 4; };
  const u32 mode = operand.descriptor >> 62, swizzle = mode ? 256 >> mode : 0, width = mode ? swizzle : 16;
  const u32 line = operand.transposed ? depth : outer;
  const u32 byte = (operand.transposed ? outer : depth) * operand.element_bytes;
  u32 next_panel = field(16), next_group = field(32);
  if (operand.transposed && !swizzle) std::swap(next_panel, next_group);
  const u32 panel = field(0) + byte / width * next_panel;
  return swizzled(panel + line / 8 * next_group + line % 8 * width + byte % width, swizzle);
}

static void read_described(const Team& team, const Operand& operand, bool is_a, Product& product, u8* dense) {
  const Contraction& form = product.form;
  const int bytes = operand.element_bytes, outers = is_a ? form.m : form.n, run = 16 / bytes;
  const int outer_step = (is_a ? form.k : 1) * bytes, depth_step = (is_a ? 1 : form.n) * bytes;
  if (!form.asynchronous) fail("gives a matrix descriptor to an instruction that is not wgmma");
  if (operand.descriptor & 0x3fffc000c000c000) fail("has a matrix descriptor with a base offset or stray bits");
  if (operand.transposed && bytes != 2) fail("transposes a wgmma operand whose elements are not 16 bits");
  if ((operand.transposed ? outers : form.k) % run)
    fail("has a wgmma operand whose lines are not whole 16-byte chunks");
  for (int outer = 0; outer < outers; outer += operand.transposed ? run : 1)
    for (int depth = 0; depth < form.k; depth += operand.transposed ? 1 : run) {
      const u32 offset = shared_offset(described_address(operand, outer, depth), 16, 16, "wgmma");
      // Each warp starts on its own, and reads 16 rows of A and all of B.
      for (u32 warp = 0; warp < team.size / 32; warp++)
        if (!is_a || outer / 16 == int(warp)) {
          begin_async_read(team.members[32 * warp], offset, "wgmma");
          product.chunks.push_back(offset);
        }
      u8* to = dense + outer * outer_step + depth * depth_step;
      for (int at = 0; at < 16; at += bytes, to += operand.transposed ? outer_step : depth_step)
        copy_element(to, current->block->shared + offset + at, bytes);
    }
  if (launch.counts) count_shared_bytes(outers * form.k * bytes, false);
  // The only 32-bit operands of wgmma are tf32, whose low 13 bits it ignores.
  if (bytes == 4)
    for (int at = 0; at < outers * form.k; at++) ((u32*)dense)[at] &= ~0u << 13;
}

static void read_operand(const Team& team, Operand Contraction::*which, Product& product) {
  const Contraction& form = product.form;
  const Operand& operand = form.*which;
  const bool is_a = which == &Contraction::a;
  const int rows = is_a ? form.m : form.k, columns = is_a ? form.k : form.n;
  std::vector<u8>& dense = is_a ? product.a : product.b;
  dense.resize(rows * columns * operand.element_bytes);
  const auto of_thread = [&](int thread) -> const Operand& { return team.request<Contraction>(thread).*which; };
  if (operand.registers) {
    const auto registers = [&](int thread) { return of_thread(thread).registers; };
    return for_each_slot(operand, team.size, rows, columns, dense.data(), registers, from_register);
  }
  for (u32 thread = 0; thread < team.size; thread++)
    if (of_thread(thread).descriptor != operand.descriptor)
      fail("has a matrix descriptor that its warpgroup does not share");
  read_described(team, operand, is_a, product, dense.data());
}

static void issue(const Team& team, const Contraction& form, Product& product) {
  if (form.m <= 0 || form.m > MOST_ROWS || form.n <= 0 || form.n > MOST_COLUMNS || form.n % 8 || form.k <= 0 ||
      form.k > MOST_DEPTH || !form.c.registers)
    fail("has a %d x %d x %d contraction that is not modelled", form.m, form.n, form.k);
  product.form = form;
  product.accumulators.clear();
  for (u32 thread = 0; thread < team.size; thread++) {
    const Contraction& own = team.request<Contraction>(thread);
    if (own.add_products != form.add_products || own.accumulate != form.accumulate)
      fail("has diverged: thread %u is at another contraction", team.members[thread].index);
    product.accumulators.push_back((u8*)own.c.registers);
  }
  read_operand(team, &Contraction::a, product);
  read_operand(team, &Contraction::b, product);
}

static void complete(const Product& product) {
  static std::vector<u8> c;
  const Contraction& form = product.form;
  const int threads = product.accumulators.size();
  const auto registers = [&](int thread) { return product.accumulators[thread]; };
  c.assign(form.m * form.n * form.c.element_bytes, 0);
  if (form.accumulate) for_each_slot(form.c, threads, form.m, form.n, c.data(), registers, from_register);
  form.add_products(product.a.data(), product.b.data(), c.data(), form.m, form.n, form.k);
  for_each_slot(form.c, threads, form.m, form.n, c.data(), registers, copy_element);
}

static Warpgroup& own_warpgroup() { return current->block->warpgroups[current->index / 128]; }

void contract(int threads, const Contraction& form) {
  if (threads != 128 && (threads != 32 || form.asynchronous))
    fail("has a contraction on %d threads; it takes a warpgroup, or a warp if it is synchronous", threads);
  together(threads, "a contraction", &form, [&](const Team& team) {
    if (form.asynchronous) {
      if (!own_warpgroup().fenced) fail("issues a wgmma with no wgmma_fence before it");
      own_warpgroup().products.add({});
      return issue(team, form, own_warpgroup().products.entries.back().work);
    }
    static Product product;
    issue(team, form, product);
    complete(product);
  });
}

void wgmma_fence() { together(128, "wgmma_fence", nullptr, [](const Team&) { own_warpgroup().fenced = true; }); }
void wgmma_commit() { together(128, "wgmma_commit", nullptr, [](const Team&) { own_warpgroup().products.commit(); }); }
void set_register_count() { together(128, "setmaxnreg", nullptr, [](const Team&) {}); }

// Any one thread may then hand the operands' shared memory back.
void wgmma_wait(int pending) {
  together(128, "wgmma_wait", nullptr, [=](const Team& team) {
    Warpgroup& group = own_warpgroup();
    group.tensor_cores.time++;
    group.products.finish(pending, [&](const Product& product) {
      complete(product);
      for (u32 offset : product.chunks) end_async_read(offset, group.tensor_cores);
    });
    Merger done;
    done.add(group.tensor_cores);
    Lesson lesson(done.result());
    for (u32 thread = 0; thread < team.size; thread++) lesson.teach(team.members[thread].known);
  });
}

}  // namespace emu
