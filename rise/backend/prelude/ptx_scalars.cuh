DEVICE f32 to_f32(f16 x) { f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(x.bits)); return r; }
DEVICE f32 to_f32(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

DEVICE f16 to_f16(f32 x) { f16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r.bits) : "f"(x)); return r; }

DEVICE bf16 to_bf16(f32 x) { bf16 r; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(r.bits) : "f"(x)); return r; }

// ptxas 12.8 to 13.3 does not wrap the 16-bit negation of -32768. This keeps nvcc from narrowing arithmetic to that.
template <class Int> DEVICE i16 wrap_i16(Int x) {
  i16 r;
  asm("cvt.s16.s32 %0, %1;" : "=h"(r) : "r"(i32(x)));
  return r;
}

// From sm_90 on, ptxas 12.8 to 13.3 drops the negation of an operand when it joins two minima or maxima into one
// instruction. It joins none through this permutation, which moves no byte.
template <class Int> DEVICE Int isolated(Int x) {
#if __CUDA_ARCH__ >= 900
  if constexpr (sizeof(Int) == 8) {
    // It is enough that nvcc cannot narrow the next one to 32 bits.
    asm("" : "+l"(x));
  } else {
    u32 word;
    asm("prmt.b32 %0, %1, 0, 0x3210;" : "=r"(word) : "r"(u32(x)));
    x = Int(word);
  }
#endif
  return x;
}

DEVICE f32 exp2_flushed(f32 x) {
  f32 r;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
  return r;
}

template <class Half> DEVICE u32 pack(Half low, Half high) {
  u32 r;
  asm("mov.b32 %0, {%1, %2};" : "=r"(r) : "h"(low.bits), "h"(high.bits));
  return r;
}

#define HALF_OPERATION(name, Half, instruction) DEVICE Half name(Half a, Half b) { \
  Half r; asm(instruction : "=h"(r.bits) : "h"(a.bits), "h"(b.bits)); return r; }

HALF_OPERATION(add_f16, f16, "add.rn.f16 %0, %1, %2;")

HALF_OPERATION(subtract_f16, f16, "sub.rn.f16 %0, %1, %2;")

HALF_OPERATION(multiply_f16, f16, "mul.rn.f16 %0, %1, %2;")

HALF_OPERATION(minimum_f16, f16, "min.NaN.f16 %0, %1, %2;")

HALF_OPERATION(maximum_f16, f16, "max.NaN.f16 %0, %1, %2;")

// a * 1 + b, since sm_80 has only fma for bf16.
HALF_OPERATION(add_bf16, bf16, "{ .reg .b16 c; mov.b16 c, 0x3f80; fma.rn.bf16 %0, %1, c, %2; }")

// b * -1 + a, since sm_80 has only fma for bf16.
HALF_OPERATION(subtract_bf16, bf16, "{ .reg .b16 c; mov.b16 c, 0xbf80; fma.rn.bf16 %0, %2, c, %1; }")

// a * b + -0, since sm_80 has only fma for bf16.
HALF_OPERATION(multiply_bf16, bf16, "{ .reg .b16 c; mov.b16 c, 0x8000; fma.rn.bf16 %0, %1, %2, c; }")

HALF_OPERATION(minimum_bf16, bf16, "min.NaN.bf16 %0, %1, %2;")

HALF_OPERATION(maximum_bf16, bf16, "max.NaN.bf16 %0, %1, %2;")

DEVICE f32 minimum_f32(f32 a, f32 b) { f32 r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }

DEVICE f32 maximum_f32(f32 a, f32 b) { f32 r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }

DEVICE bool at_most_f16(f16 a, f16 b) {
  u32 holds;
  asm("{ .reg .pred p; setp.le.f16 p, %1, %2; selp.u32 %0, 1, 0, p; }" : "=r"(holds) : "h"(a.bits), "h"(b.bits));
  return holds;
}
