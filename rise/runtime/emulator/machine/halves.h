// Rounding f32 to the 16-bit types: to nearest, ties to even.
#pragma once
#include "machine.h"

namespace emu {

constexpr u16 HALF_NAN = 0x7fff;

static u32 drop_bits(u32 bits, int count) { return (bits + (1 << (count - 1)) - 1 + (bits >> count & 1)) >> count; }

u16 bf16_bits(f32 x) { return x != x ? HALF_NAN : drop_bits(bit_cast<u32>(x), 16); }

u16 f16_bits(f32 x) {
  if (x != x) return HALF_NAN;
  const u32 sign = bit_cast<u32>(x) >> 16 & 0x8000;
  const f32 magnitude = __builtin_fabsf(x);
  if (magnitude >= 0x1p16f) return sign | 0x7c00;
  // Subnormal numbers are multiples of 2^-24, which is also the spacing of f32 just above one half.
  if (magnitude < 0x1p-14f) return sign | (bit_cast<u32>(magnitude + 0.5f) - bit_cast<u32>(0.5f));
  return sign | drop_bits(bit_cast<u32>(magnitude) - ((127 - 15) << 23), 13);
}

}  // namespace emu
