// Out of range, these give what x86 gives, so that both devices agree with NumPy.
template <class Float> __device__ i32 to_i32(Float x) { return fabs(x) < Float(0x1p31) ? i32(x) : i32(1u << 31); }

template <class Float> __device__ i64 to_i64(Float x) { return fabs(x) < Float(0x1p63) ? i64(x) : i64(1ull << 63); }

template <class Float> __device__ u64 to_u64(Float x) {
  return x >= Float(0x1p63) ? u64(to_i64(x - Float(0x1p63))) ^ 1ull << 63 : u64(to_i64(x));
}

// Narrows to f32 and marks an inexact result in the last bit, so that rounding it again is like rounding once.
inline __device__ f32 round_to_odd(f64 x) {
  const f32 nearest = f32(x);
  if (f64(nearest) == x || x != x) return nearest;
  return bit_cast<f32>((bit_cast<u32>(nearest) - (fabs(f64(nearest)) > fabs(x))) | 1);
}
inline __device__ f32 round_to_odd(u64 x) {
  return round_to_odd(f64(x >> 53 && x % 2048 ? (x | 2048) >> 11 << 11 : x));
}
inline __device__ f32 round_to_odd(i64 x) { return x < 0 ? -round_to_odd(0 - u64(x)) : round_to_odd(u64(x)); }

inline __device__ f32 truncate_tf32(f32 x) { return bit_cast<f32>(bit_cast<u32>(x) & 0xffffe000u); }

// As cvt.rna.tf32, but finite values stay finite. The quiet bit keeps a NaN from becoming an infinity.
inline __device__ f32 round_tf32(f32 x) {
  const u32 bits = bit_cast<u32>(x);
  return truncate_tf32(bit_cast<f32>(fabsf(x) < 0x1.ffep127f ? bits + 0x1000u : x != x ? bits | 0x400000u : bits));
}

template <class Int> __device__ Int floor_quotient(Int a, Int b) {
  typedef typename Bits<sizeof(Int)>::type Unsigned;
  const Int sign = a >> (8 * sizeof(Int) - 1);
  if (b > 0) return Int(sign ^ Int(Unsigned(a ^ sign) / Unsigned(b)));
  if (b == 0 || b == -1) return Int(u64(a) * u64(b));
  return Int(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

template <class Int> __device__ Int truncated_remainder(Int a, Int b) {
  return b == 0 || b == -1 ? Int(0) : Int(a % b);
}

template <class Int> __device__ Int floor_remainder(Int a, Int b) {
  const Int rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? Int(rest + b) : rest;
}

template <class Unsigned> __device__ Unsigned unsigned_power(Unsigned base, Unsigned exponent) {
  Unsigned result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

// A negative exponent gives the true power, truncated.
template <class Int> __device__ Int signed_power(Int base, Int exponent) {
  typedef typename Bits<sizeof(Int) == 8 ? 8 : 4>::type Word;
  return exponent < 0 && base != 1 && base != -1 ? Int(0) : Int(unsigned_power(Word(base), Word(exponent)));
}

template <class Float> __device__ Float float_remainder(Float a, Float b) {
  const Float rest = fmod(a, b);
  return rest == 0 ? copysign(Float(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// Built on the exact remainder, since a / b may round up to a whole number.
template <class Float> __device__ Float float_quotient(Float a, Float b) {
  if (b == 0) return a / b;
  const Float rest = fmod(a, b);
  const Float nearly = (a - rest) / b - Float(rest != 0 && (rest < 0) != (b < 0));
  if (nearly == 0) return copysign(Float(0), a / b);
  const Float below = floor(nearly);
  return nearly - below > Float(0.5) ? below + 1 : below;
}

template <class Float> __device__ Float mantissa_of(Float x) {
  int exponent;
  return frexp(x, &exponent);
}

template <class Float> __device__ i32 exponent_of(Float x) {
  int exponent;
  frexp(x, &exponent);
  return fabs(x) < Float(__builtin_huge_val()) ? exponent : 0;
}

template <class Half> DEVICE Half next_half(Half from, Half to) {
  const f32 a = to_f32(from), b = to_f32(to);
  if (a != a || b != b) return a != a ? from : to;
  if (a == b) return to;
  if (a == 0) return Half{u16((to.bits & 0x8000) | 1)};
  return Half{u16((a < b) == (a > 0) ? from.bits + 1 : from.bits - 1)};
}
