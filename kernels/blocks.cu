// Products with a wide block of vectors in bfloat16. backends/blocks.py defines the terms.
//
// A block is (n, width), node by node, and its width is 16 or a multiple of 32. It is worked through
// in tiles of up to 32 vectors, so that an entry costs one read of up to 64 bytes. Columns are
// 32-bit; offsets are O, 32- or 64-bit; a null `values` means all ones. A thread adds at most a few
// hundred terms in Sum, and the pieces of a long row are added in double. The order is fixed.

typedef unsigned short bfloat16;

constexpr int TILE = 32;
constexpr int PART = 8;  // of a node's values, held by one thread

template <class T> struct alignas(16) Part { T at[PART]; };

template <class T> struct Real { typedef T Type; };
template <> struct Real<bfloat16> { typedef float Type; };

template <class T> __device__ inline T widen(T value) { return value; }
__device__ inline float widen(bfloat16 value) { return __uint_as_float((unsigned)value << 16); }

template <class T> __device__ inline void assign(T &to, T value) { to = value; }
__device__ inline void assign(bfloat16 &to, float value) { to = (__float_as_uint(value) + 0x8000u) >> 16; }

template <class Out> struct Terms {
    typedef typename Real<Out>::Type Sum;
    int width;
    const Sum *coefficients, *scales, *diagonal;
    const bfloat16 *own, *source, *previous;
    Out *out;

    __device__ void add(Part<Sum> &sum, const bfloat16 *block, i64 at, int coefficient) const {
        const Part<bfloat16> term = *(const Part<bfloat16> *)(block + at);
        const Part<Sum> factor = *(const Part<Sum> *)(coefficients + coefficient);
#pragma unroll
        for (int i = 0; i < PART; i++) sum.at[i] += factor.at[i] * widen(term.at[i]);
    }

    // Stores a row's vectors from `first` on, given their sums over its entries.
    __device__ void finish(Part<Sum> sum, i64 row, int first) const {
        const i64 at = row * width + first;
        const Sum scale = scales ? scales[row] : Sum(1);
#pragma unroll
        for (int i = 0; i < PART; i++) sum.at[i] *= scale;
        if (diagonal) {
            const Part<bfloat16> term = *(const Part<bfloat16> *)(own + at);
#pragma unroll
            for (int i = 0; i < PART; i++) sum.at[i] += diagonal[row] * widen(term.at[i]);
        }
        if (coefficients) {
            const Part<Sum> factor = *(const Part<Sum> *)(coefficients + first);
#pragma unroll
            for (int i = 0; i < PART; i++) sum.at[i] *= factor.at[i];
            if (own) add(sum, own, at, width + first);
            if (source) add(sum, source, at, 2 * width + first);
            if (previous) add(sum, previous, at, 3 * width + first);
        }
        Part<Out> result;
#pragma unroll
        for (int i = 0; i < PART; i++) assign(result.at[i], sum.at[i]);
        *(Part<Out> *)(out + at) = result;
    }
};

// Each group of `group` threads sums `length` entries, `lanes` neighbouring threads to an entry.
// `x` points to this thread's part of node 0. The whole warp must call this together.
template <class In, class Sum>
__device__ inline Part<Sum> gather(const int *columns, const Sum *values, i64 start, int length,
                                   int lanes, int group, const In *x, int width) {
    constexpr int IN_FLIGHT = 8 / sizeof(In);
    const int stride = group / lanes;
    Part<Sum> sum = {};
    for (int at = (threadIdx.x & (group - 1)) / lanes; at < length; at += IN_FLIGHT * stride) {
        int column[IN_FLIGHT];
        Part<In> term[IN_FLIGHT] = {};
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; u++)  // Streamed past the cache, which is kept for x.
            column[u] = at + u * stride < length ? __ldcs(columns + start + at + u * stride) : -1;
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; u++)
            if (column[u] >= 0) term[u] = *(const Part<In> *)(x + (i64)column[u] * width);
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; u++) {
            Sum value = values && column[u] >= 0 ? __ldcs(values + start + at + u * stride) : Sum(1);
#pragma unroll
            for (int i = 0; i < PART; i++) sum.at[i] += value * widen(term[u].at[i]);
        }
    }
    for (int step = lanes; step < group; step *= 2)
#pragma unroll
        for (int i = 0; i < PART; i++) sum.at[i] += __shfl_xor_sync(ALL_LANES, sum.at[i], step);
    return sum;
}

// Each tile has `blocks_per_tile` blocks of threads. Its first n_pieces warps each sum one piece of
// a row longer than `longest`, for `finish_long_rows`. Then `group` threads finish each other row.
template <class In, class Out, class O>
__global__ void __launch_bounds__(BLOCK)
    multiply_block(const O *offsets, const int *columns, const typename Real<Out>::Type *values,
                   const In *x, i64 n_rows, int group, int longest, int blocks_per_tile, i64 n_pieces,
                   const i64 *piece_starts, const int *piece_lengths, double *piece_sums, int width,
                   const typename Real<Out>::Type *coefficients, const typename Real<Out>::Type *scales,
                   const typename Real<Out>::Type *diagonal, const bfloat16 *own,
                   const bfloat16 *source, const bfloat16 *previous, Out *out) {
    const int lanes = lesser(width, TILE) / PART;
    const int first = blockIdx.x / blocks_per_tile * TILE + (threadIdx.x & (lanes - 1)) * PART;
    const i64 thread = (i64)(blockIdx.x % blocks_per_tile) * BLOCK + threadIdx.x, piece = thread / WARP;
    const i64 row = (thread - n_pieces * WARP) >> (__ffs(group) - 1);
    i64 start = 0, length = 0;
    if (piece < n_pieces) {
        start = piece_starts[piece], length = piece_lengths[piece], group = WARP;
    } else if (row < n_rows) {
        start = offsets[row], length = offsets[row + 1] - start;
    }
    const bool is_long = piece >= n_pieces && length > longest;
    const auto sum = gather(columns, values, start, is_long ? 0 : (int)length, lanes, group, x + first, width);
    if ((threadIdx.x & (group - 1)) >= lanes) return;
    if (piece < n_pieces) {
#pragma unroll
        for (int i = 0; i < PART; i++) piece_sums[piece * width + first + i] = sum.at[i];
    } else if (row < n_rows && !is_long) {
        Terms<Out>{width, coefficients, scales, diagonal, own, source, previous, out}.finish(sum, row, first);
    }
}

// One thread adds the pieces of a long row, for PART vectors.
template <class Out>
__global__ void finish_long_rows(const i64 *rows, i64 n_long, const i64 *first_pieces,
                                 const double *piece_sums, int width,
                                 const typename Real<Out>::Type *coefficients,
                                 const typename Real<Out>::Type *scales,
                                 const typename Real<Out>::Type *diagonal, const bfloat16 *own,
                                 const bfloat16 *source, const bfloat16 *previous, Out *out) {
    const i64 task = global_thread() / (width / PART);
    if (task >= n_long) return;
    const int first = global_thread() % (width / PART) * PART;
    Part<double> total = {};
    for (i64 piece = first_pieces[task]; piece < first_pieces[task + 1]; piece++) {
        const Part<double> term = *(const Part<double> *)(piece_sums + piece * width + first);
#pragma unroll
        for (int i = 0; i < PART; i++) total.at[i] += term.at[i];
    }
    Part<typename Real<Out>::Type> sum;
#pragma unroll
    for (int i = 0; i < PART; i++) sum.at[i] = total.at[i];
    Terms<Out>{width, coefficients, scales, diagonal, own, source, previous, out}.finish(sum, rows[task], first);
}

// In the two changes of layout, a thread moves 16 of a node's values: whole sectors on both sides.
constexpr int MOVED = 2 * PART;

// block = (vectors · node_factors)ᵀ, where `vectors` is (width, n).
template <class T>
__global__ void round_to_block(const T *vectors, const T *node_factors, i64 n, int width, bfloat16 *block) {
    const i64 node = global_thread();
    if (node >= n) return;
    const T factor = node_factors ? node_factors[node] : T(1);
    for (int first = 0; first < width; first += MOVED) {
        Part<bfloat16> parts[2];
#pragma unroll
        for (int i = 0; i < MOVED; i++)
            assign(parts[i / PART].at[i % PART], (float)(vectors[(first + i) * n + node] * factor));
#pragma unroll
        for (int half = 0; half < 2; half++) ((Part<bfloat16> *)(block + node * width + first))[half] = parts[half];
    }
}

// vectors += vector_factors · blockᵀ / node_factors
template <class In, class T>
__global__ void add_block(const In *__restrict__ block, const T *__restrict__ node_factors,
                          const T *__restrict__ vector_factors, i64 n, int width, T *__restrict__ vectors) {
    const i64 node = global_thread();
    if (node >= n) return;
    const T factor = node_factors ? 1 / node_factors[node] : T(1);
    for (int first = 0; first < width; first += MOVED) {
        const Part<In> *from = (const Part<In> *)(block + node * width + first);
        const Part<In> parts[2] = {from[0], from[1]};
        T old[MOVED];
#pragma unroll
        for (int i = 0; i < MOVED; i++) old[i] = vectors[(first + i) * n + node];
#pragma unroll
        for (int i = 0; i < MOVED; i++)
            vectors[(first + i) * n + node] =
                old[i] + vector_factors[first + i] * (factor * widen(parts[i / PART].at[i % PART]));
    }
}
