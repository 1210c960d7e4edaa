// A tile's record in a chain: a u64 for each 32 bits of its value, with a flag above them. Each u64 is written and
// read whole, and a record counts only if all its flags agree, so no fence is needed.
template <class T> struct ChainRecord {
  static_assert(sizeof(T) % 4 == 0);
  enum : u32 { EMPTY, TOTAL, PREFIX };
  static constexpr int WORDS = sizeof(T) / 4;
  struct Pieces { u32 at[WORDS]; } pieces;
  u32 flag;
  DEVICE ChainRecord() {}
  DEVICE ChainRecord(T value, u32 flag) : pieces(bit_cast<Pieces>(value)), flag(flag) {}
  DEVICE void write(volatile u64* chain, i64 tile) const {
#pragma unroll
    for (int i = 0; i < WORDS; i++) chain[tile * WORDS + i] = u64(flag) << 32 | pieces.at[i];
  }
  DEVICE void read(const volatile u64* chain, i64 tile) {
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
      const u64 word = chain[tile * WORDS + i];
      pieces.at[i] = u32(word);
      flag = i == 0 || flag == u32(word >> 32) ? u32(word >> 32) : u32(EMPTY);
    }
  }
  DEVICE T value_in(int lane) const {
    Pieces moved;
#pragma unroll
    for (int i = 0; i < WORDS; i++) moved.at[i] = shuffle_from(pieces.at[i], lane);
    return bit_cast<T>(moved);
  }
};

// The fold of all earlier tiles' totals, in a scan of one pass. A whole warp calls it, with equal arguments.
// `chain` starts as zeros, and every earlier tile is running or done. Each prefix in the chain is the fold strictly
// from the left, so the bits do not depend on which one is found.
template <class T, class Op> DEVICE T look_back(u64* chain, i64 tile, T total, T identity, Op op) {
  typedef ChainRecord<T> Record;
  constexpr int ROWS = Record::WORDS == 1 ? 4 : Record::WORDS == 2 ? 2 : 1, BATCH = 2 * ROWS;
  const int lane = threadIdx.x % 32;
  const Record own(total, Record::TOTAL);
  if (lane == 0) own.write(chain, tile);
  // As other tiles see it: no product in it can be fused with a sum in `op`.
  total = own.value_in(0);
  // Place 32 * row + lane of the window has that many tiles between it and this one.
  Record window[ROWS];
  int prefix_place;
  do {
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      const i64 earlier = tile - 1 - (32 * row + lane);
      window[row] = Record(identity, Record::PREFIX);
      if (earlier >= 0) window[row].read(chain, earlier);
    }
    prefix_place = -1;
#pragma unroll
    for (int row = ROWS - 1; row >= 0; row--) {
      const u32 stops = __ballot_sync(~0u, window[row].flag != Record::TOTAL);
      const u32 prefixes = __ballot_sync(~0u, window[row].flag == Record::PREFIX);
      if (stops) prefix_place = stops & -stops & prefixes ? 32 * row + __ffs(stops) - 1 : -1;
    }
  } while (prefix_place < 0);
  // The shuffles of a batch overlap. It may start before the prefix, which then replaces what was there.
  T before = identity;
#pragma unroll
  for (int row = ROWS - 1; row >= 0; row--) {
    const int prefix_lane = prefix_place - 32 * row;
#pragma unroll 1
    for (int first = min(prefix_lane, 31) | (BATCH - 1); first >= 0; first -= BATCH) {
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        const T next = window[row].value_in(first - i);
        before = first - i < prefix_lane ? op(before, next) : next;
      }
    }
  }
  if (lane == 0) Record(op(before, total), Record::PREFIX).write(chain, tile);
  return before;
}
