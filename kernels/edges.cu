// Passes over edges and matrix entries. Each warp takes a run of `run` of them, a multiple of 32.
// Node numbers are 32-bit; offsets are O, 32- or 64-bit. The only atomics add integers.

// Picks the entries of rows `low` to `high`, in the order of their edges. Without `keys` it counts
// each run's into `ends`; given the running totals of those, it writes keys and weights.
template <class T>
__global__ void select_rows(const int *rows, const int *columns, const T *weights, i64 n_edges,
                            i64 run, int low, int high, int mirror, int loops, i64 *ends, i64 *keys,
                            T *picked) {
    const int lane = threadIdx.x % WARP;
    const i64 task = global_thread() / WARP, stop = lesser(n_edges, (task + 1) * run);
    if (task * run >= n_edges) return;
    i64 cursor = keys && task ? ends[task - 1] : 0;
    for (i64 at = task * run + lane; at - lane < stop; at += WARP) {
        int row = at < stop ? rows[at] : -1, column = at < stop ? columns[at] : -1;
        for (int turned = 0; turned <= mirror; turned++) {
            const int from = turned ? column : row, to = turned ? row : column;
            const bool wanted = low <= from && from < high && (loops || from != to);
            const unsigned votes = __ballot_sync(ALL_LANES, wanted);
            if (wanted && keys) {
                const i64 place = cursor + __popc(votes & ((1u << lane) - 1));
                keys[place] = (i64)from << 32 | (i64)to << 1 | turned;
                if (picked) picked[place] = weights[at];
            }
            cursor += __popc(votes);
        }
    }
    if (!keys && lane == 0) ends[task] = cursor;
}

// The first place from `at` to `end` whose value is above `limit`; quick if it is near.
template <class V> __device__ inline i64 first_above(const V *ordered, i64 at, i64 end, i64 limit) {
    i64 step = 1;
    for (; at + step <= end && ordered[at + step - 1] <= limit; step *= 2) at += step;
    while (step /= 2)
        if (at + step <= end && ordered[at + step - 1] <= limit) at += step;
    return at;
}

// The row that holds entry `at`, known to be `row` or a later one.
template <class O> __device__ inline i64 row_of(const O *offsets, i64 n_rows, i64 row, i64 at) {
    return first_above(offsets, row + 1, n_rows, at) - 1;
}

// Adds to `tally` the nine fields of MatrixStatistics, in backends/protocol.py.
template <class T, class O>
__global__ void matrix_statistics(const O *offsets, const int *columns, const T *values, i64 n_rows,
                       i64 n_columns, i64 n_entries, i64 run, u64 *tally) {
    const i64 task = global_thread() / WARP, stop = lesser(n_entries, (task + 1) * run);
    if (task * run >= n_entries) return;
    int counts[7] = {};
    u64 imbalances[2] = {};
    i64 row = 0;
    for (i64 at = task * run + threadIdx.x % WARP; at < stop; at += WARP) {
        row = row_of(offsets, n_rows, row, at);
        const i64 column = columns[at];
        const double value = values ? (double)values[at] : 1.0;
        counts[0] += column < 0 || column >= n_columns;
        counts[1] += at > offsets[row] && column <= columns[at - 1];
        counts[2] += column > row;
        counts[3] += column < row;
        counts[4] += value == 0;
        counts[5] += value - value != 0;
        counts[6] += value != 1;
        const u64 sign = (i64)(column > row) - (column < row);
        const u64 bits = mix(column < row ? pair(column, row) : pair(row, column));
        imbalances[0] += sign * bits;
        imbalances[1] += sign * (value == 1 ? bits : mix(bits ^ (u64)__double_as_longlong(value)));
    }
#pragma unroll
    for (int field = 0; field < 9; field++) {
        const u64 sum = field < 7 ? (u64)warp_sum(counts[field % 7]) : warp_sum(imbalances[field % 7 % 2]);
        if (sum && threadIdx.x % WARP == 0) atomicAdd(tally + field, sum);
    }
}

template <class O>
__global__ void entry_random(const O *offsets, const int *columns, i64 n_rows, i64 n_entries, i64 run,
                             u64 key, int symmetric, float *out) {
    const i64 task = global_thread() / WARP, stop = lesser(n_entries, (task + 1) * run);
    i64 row = 0;
    for (i64 at = task * run + threadIdx.x % WARP; at < stop; at += WARP) {
        row = row_of(offsets, n_rows, row, at);
        const i64 column = columns[at];
        out[at] = uniform(mix((symmetric && column < row ? pair(column, row) : pair(row, column)) ^ key));
    }
}
