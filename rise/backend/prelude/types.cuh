#define DEVICE __device__ __forceinline__
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;

struct f16 { u16 bits; };

struct bf16 { u16 bits; };

struct alignas(64) TensorMap { u64 opaque[16]; };

template <class T, int N> struct alignas(sizeof(T) * N) Vec { T at[N]; };

// What one register, or one memory access, of so many bytes holds.
template <int BYTES> struct Bits;
template <> struct Bits<1> { typedef u8 type; };
template <> struct Bits<2> { typedef u16 type; };
template <> struct Bits<4> { typedef u32 type; };
template <> struct Bits<8> { typedef u64 type; };
template <> struct Bits<16> { typedef uint4 type; };

template <class To, class From> DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}
