// The fused product of a sparse matrix and a block of W vectors.
//
// Vectors are stored one after another. `interleave` first puts each node's W values side by side,
// so that an entry costs one read of 4·W or 8·W bytes. Columns are 32-bit; offsets are O, 32- or
// 64-bit; a null `values` means all ones. A thread adds at most a few hundred terms in T, and the
// pieces of a long row are added in double. The order of every sum is fixed.

template <class T> struct Terms {
    const T *left, *diagonal, *own, *z;
    T alpha, shift, beta;
    i64 n_rows;

    __device__ T finished(int vector, i64 row, T value) const {
        i64 at = vector * n_rows + row;
        if (left) value *= left[row];
        if (diagonal) value += diagonal[row] * own[at];
        value *= alpha;
        if (own) value += shift * own[at];
        if (z) value += beta * __ldcs(z + at);
        return value;
    }
};

// A node's values are read by LANES neighbouring threads, PART values each.
template <class T, int W> struct Shape {
    static constexpr int PART = W * sizeof(T) < 16 ? W : 16 / sizeof(T);
    static constexpr int LANES = W / PART;
};

template <class T, int W>
__global__ void interleave(const T *x, int count, i64 n, const T *right, T *packed) {
    constexpr int PART = Shape<T, W>::PART, LANES = Shape<T, W>::LANES;
    i64 node = global_thread() / LANES;
    if (node >= n) return;
    int first = threadIdx.x % LANES * PART;
    T factor = right ? right[node] : T(1);
    Pack<T, PART> part;
#pragma unroll
    for (int i = 0; i < PART; i++)
        part.at[i] = first + i < count ? x[(first + i) * n + node] * factor : T(0);
    ((Pack<T, PART> *)packed)[global_thread()] = part;
}

// Each group of `group` lanes sums `length` entries. The whole warp must call this together.
template <class T, int W>
__device__ inline Pack<T, Shape<T, W>::PART> gather(const int *columns, const T *values, i64 start,
                                                    int length, int group, const T *packed) {
    constexpr int PART = Shape<T, W>::PART, LANES = Shape<T, W>::LANES, IN_FLIGHT = 4;
    const Pack<T, PART> *parts = (const Pack<T, PART> *)packed + threadIdx.x % LANES;
    const int stride = group / LANES;
    Pack<T, PART> sum = {};
    for (int at = (threadIdx.x & (group - 1)) / LANES; at < length; at += IN_FLIGHT * stride) {
        int column[IN_FLIGHT];
        Pack<T, PART> term[IN_FLIGHT] = {};
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; u++)  // Streamed past the cache, which is kept for `packed`.
            column[u] = at + u * stride < length ? __ldcs(columns + start + at + u * stride) : -1;
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; u++)
            if (column[u] >= 0) term[u] = parts[(i64)column[u] * LANES];
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; u++) {
            T value = values && column[u] >= 0 ? __ldcs(values + start + at + u * stride) : T(1);
#pragma unroll
            for (int i = 0; i < PART; i++) sum.at[i] += value * term[u].at[i];
        }
    }
    for (int step = LANES; step < group; step *= 2)
#pragma unroll
        for (int i = 0; i < PART; i++) sum.at[i] += __shfl_xor_sync(ALL_LANES, sum.at[i], step);
    return sum;
}

// The first n_pieces warps each sum one piece of a row longer than `longest`, for `finish_long`.
// Every later warp takes 32 rows, `group` lanes to a row, and finishes those that are not long.
template <class T, class O, int W>
__global__ void __launch_bounds__(BLOCK, 4)
    multiply(const O *offsets, const int *columns, const T *values, const T *packed, int group,
             int longest, i64 n_pieces, const i64 *piece_starts, const int *piece_lengths,
             T *piece_sums, int count, i64 n_rows, T *out, const T *left, const T *diagonal,
             const T *own, const T *z, double alpha, double shift, double beta) {
    constexpr int PART = Shape<T, W>::PART, LANES = Shape<T, W>::LANES;
    __shared__ T sums[WARPS][W][WARP + 1];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const i64 task = global_thread() / WARP;
    if (task < n_pieces) {
        auto sum = gather<T, W>(columns, values, piece_starts[task], piece_lengths[task], WARP, packed);
        if (lane < LANES) ((Pack<T, PART> *)piece_sums)[task * LANES + lane] = sum;
        return;
    }
    const i64 row = (task - n_pieces) * WARP + lane;
    if (row - lane >= n_rows) return;
    const O start = row < n_rows ? offsets[row] : 0;
    const O length = row < n_rows ? offsets[row + 1] - start : 0;
    const int short_length = length <= longest ? (int)length : 0;
    const int rows_at_once = WARP / group;
    for (int owner = lane / group; owner < WARP; owner += rows_at_once) {
        O its_start = __shfl_sync(ALL_LANES, start, owner);
        int its_length = __shfl_sync(ALL_LANES, short_length, owner);
        auto sum = gather<T, W>(columns, values, its_start, its_length, group, packed);
        if ((lane & (group - 1)) < LANES)
#pragma unroll
            for (int i = 0; i < PART; i++) sums[warp][lane % LANES * PART + i][owner] = sum.at[i];
    }
    __syncwarp();
    if (row >= n_rows || length > longest) return;
    const Terms<T> terms = {left, diagonal, own, z, (T)alpha, (T)shift, (T)beta, n_rows};
    // z may be out, so a read cannot overtake a write: read several values before writing them.
    constexpr int HELD = W < 4 ? W : 4;
#pragma unroll 1
    for (int first = 0; first < count; first += HELD) {
        T finished[HELD];
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (first + i < count) finished[i] = terms.finished(first + i, row, sums[warp][first + i][lane]);
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (first + i < count) __stcs(out + (first + i) * n_rows + row, finished[i]);
    }
}

// One warp per long row adds its pieces, which hold `width` values each.
template <class T>
__global__ void finish_long(const i64 *rows, i64 n_long, const i64 *first_pieces, const T *piece_sums,
                            int width, int count, i64 n_rows, T *out, const T *left,
                            const T *diagonal, const T *own, const T *z, double alpha, double shift,
                            double beta) {
    const i64 task = global_thread() / WARP;
    if (task >= n_long) return;
    const int lane = threadIdx.x % WARP;
    double sum = 0;
    for (i64 at = first_pieces[task] * width + lane; at < first_pieces[task + 1] * width; at += WARP)
        sum += piece_sums[at];
    for (int step = width; step < WARP; step *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
    const Terms<T> terms = {left, diagonal, own, z, (T)alpha, (T)shift, (T)beta, n_rows};
    if (lane < count) out[lane * n_rows + rows[task]] = terms.finished(lane, rows[task], (T)sum);
}
