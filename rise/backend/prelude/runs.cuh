// As in NumPy, any byte but 0 is true. C++ allows a bool only 0 and 1.
DEVICE bool load_bool(const bool* address) { return *(const u8*)address != 0; }

template <int N, bool REVERSED = false> DEVICE void load_bool_run(bool* registers, const bool* address) {
  const Vec<u8, N> run = load_vector<N>((const u8*)address);
#pragma unroll
  for (int i = 0; i < N; i++) registers[i] = run.at[REVERSED ? N - 1 - i : i] != 0;
}

// N neighbouring elements, moved between memory and an array of registers in one access.
template <int N, bool REVERSED = false, class T> DEVICE void load_run(T* registers, const T* address) {
  const Vec<T, N> run = load_vector<N>(address);
#pragma unroll
  for (int i = 0; i < N; i++) registers[i] = run.at[REVERSED ? N - 1 - i : i];
}

template <int N, bool REVERSED = false, class T> DEVICE void store_run(T* address, const T* registers) {
  Vec<T, N> run;
#pragma unroll
  for (int i = 0; i < N; i++) run.at[REVERSED ? N - 1 - i : i] = registers[i];
  store_vector<N>(address, run);
}

template <class T> DEVICE T* aligned(T* array) { return (T*)__builtin_assume_aligned(array, 16); }
