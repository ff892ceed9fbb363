// Operations on sets of long vectors, stored one after another, each of length n (64-bit).

constexpr int TILE = 8;

// One warp takes `length` positions of TILE vectors of `a` and Q of `b`, summing in T. Neighbouring
// warps take the same positions, and so share them in the cache. `partial` is (p, q, n_chunks).
template <class T, int Q>
__global__ void __launch_bounds__(BLOCK)
    inner(const T *__restrict__ a, int p, const T *__restrict__ b, int q, i64 n, i64 length,
          i64 n_chunks, T *partial) {
    const int lane = threadIdx.x % WARP, across = (q + Q - 1) / Q;
    const int n_tiles = (p + TILE - 1) / TILE * across;
    const i64 task = global_thread() / WARP, chunk = task / n_tiles;
    if (chunk >= n_chunks) return;
    const int top = task % n_tiles / across * TILE, side = task % n_tiles % across * Q;
    const i64 stop = lesser(n, (chunk + 1) * length);
    T sums[TILE][Q] = {};
#pragma unroll 2
    for (i64 at = chunk * length + lane; at < stop; at += WARP) {
        T u[TILE], v[Q];
#pragma unroll
        for (int i = 0; i < TILE; i++) u[i] = top + i < p ? a[(top + i) * n + at] : T(0);
#pragma unroll
        for (int j = 0; j < Q; j++) v[j] = side + j < q ? b[(side + j) * n + at] : T(0);
#pragma unroll
        for (int i = 0; i < TILE; i++)
#pragma unroll
            for (int j = 0; j < Q; j++) sums[i][j] += u[i] * v[j];
    }
#pragma unroll
    for (int i = 0; i < TILE; i++)
#pragma unroll
        for (int j = 0; j < Q; j++) {
            if (top + i >= p || side + j >= q) continue;
            T sum = warp_sum(sums[i][j]);
            if (lane == 0) partial[((i64)(top + i) * q + side + j) * n_chunks + chunk] = sum;
        }
}

// One warp adds each row of `partial` in double.
template <class T>
__global__ void add_chunks(const T *partial, i64 n_sums, i64 n_chunks, double *out) {
    const i64 task = global_thread() / WARP;
    if (task >= n_sums) return;
    double sum = 0;
    for (i64 at = threadIdx.x % WARP; at < n_chunks; at += WARP) sum += partial[task * n_chunks + at];
    sum = warp_sum(sum);
    if (threadIdx.x % WARP == 0) out[task] = sum;
}

// out = weightsᵀ·basis, or out − that, for q ≤ Q outputs, summed in T. `weights` is (p, q). A thread
// reads all of its position before it writes, so `out` may lie within `basis`.
template <class T, int Q>
__global__ void __launch_bounds__(BLOCK)
    combine(const double *weights, const T *basis, int p, T *out, int q, i64 n, int subtract) {
    constexpr int STAGED = 64, PART = 16 / sizeof(T), IN_FLIGHT = 8;
    __shared__ Pack<T, PART> staged[STAGED][Q / PART];
    const i64 at = global_thread();
    T sums[Q] = {};
    for (int first = 0; first < p; first += STAGED) {
        const int count = lesser(STAGED, p - first);
        __syncthreads();
        for (int slot = threadIdx.x; slot < STAGED * Q; slot += BLOCK) {
            int i = slot / Q, j = slot % Q;
            staged[i][j / PART].at[j % PART] = i < count && j < q ? (T)weights[(first + i) * q + j] : T(0);
        }
        __syncthreads();
        for (int i = 0; i < count && at < n; i += IN_FLIGHT) {
            T values[IN_FLIGHT];
#pragma unroll
            for (int u = 0; u < IN_FLIGHT; u++)
                values[u] = i + u < count ? basis[(first + i + u) * n + at] : T(0);
#pragma unroll
            for (int u = 0; u < IN_FLIGHT; u++)
#pragma unroll
                for (int j = 0; j < Q; j += PART) {
                    const Pack<T, PART> weight = staged[i + u][j / PART];
#pragma unroll
                    for (int k = 0; k < PART; k++) sums[j + k] += values[u] * weight.at[k];
                }
        }
    }
    if (at >= n) return;
#pragma unroll
    for (int j = 0; j < Q; j++)
        if (subtract && j < q) sums[j] = out[j * n + at] - sums[j];
#pragma unroll
    for (int j = 0; j < Q; j++)
        if (j < q) out[j * n + at] = sums[j];
}

template <class T> __global__ void fill_random(T *out, int count, i64 n, u64 key, i64 first_row) {
    const i64 row = global_thread();
    for (int vector = 0; vector < count && row < n; vector++)
        out[vector * n + row] = uniform(mix(pair(vector, first_row + row) ^ key));
}

// Points are (n, d), row by row. Eight lanes share a pair, and sum in double.
template <class T>
__global__ void pair_scores(const T *left, const T *right, int d, const i64 *rows, const i64 *columns,
                            i64 n_pairs, double *out) {
    const i64 at = global_thread() / 8;
    double sum = 0;
    for (int axis = threadIdx.x % 8; axis < d && at < n_pairs; axis += 8)
        sum += (double)left[rows[at] * d + axis] * right[columns[at] * d + axis];
    for (int step = 4; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
    if (threadIdx.x % 8 == 0 && at < n_pairs) out[at] = sum;
}
