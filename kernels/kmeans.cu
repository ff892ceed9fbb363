// One step of several runs of k-means: nearest centres, and what each cluster gains.
//
// x is (d, n) float, each value from -1 to 1. A thread holds one point at a time. Distances are
// float. Gains are 64-bit fixed point, whose atomic sums do not depend on their order. Costs are
// double, one per block, added in a fixed order.

constexpr int GROUP = 8;     // centres measured together; `centres` is (runs, groups, d, GROUP)
constexpr int TABLE = 4096;  // gains that a block can gather in shared memory

struct Nearest {
    int label;
    float distance;
};

__device__ inline Nearest nearest_centre(const float* point, i64 n, int d, const float* centres,
                                         int n_groups) {
    const Pack<float, 4>* packs = (const Pack<float, 4>*)centres;
    Nearest best = {0, 3e38f};
    for (int group = 0; group < n_groups; group++) {
        float distance[GROUP] = {};
        for (int j = 0; j < d; j++, packs += 2) {
            const float value = point[j * n];
            const Pack<float, 4> low = packs[0], high = packs[1];
#pragma unroll
            for (int c = 0; c < 4; c++) {
                distance[c] += (value - low.at[c]) * (value - low.at[c]);
                distance[c + 4] += (value - high.at[c]) * (value - high.at[c]);
            }
        }
#pragma unroll
        for (int c = 0; c < GROUP; c++)
            if (distance[c] < best.distance) best = {group * GROUP + c, distance[c]};
    }
    return best;
}

// Add (point, 1) * factor to the new cluster's row of `gains`, and take it from the old one's.
__device__ inline void move_point(u64* gains, const float* point, i64 n, int d, double factor,
                                  int from, int to) {
    for (int j = 0; j <= d; j++) {
        const u64 term = (u64)(i64)(j < d ? factor * point[j * n] : factor);
        atomicAdd(gains + (i64)to * (d + 1) + j, term);
        if (from >= 0) atomicAdd(gains + (i64)from * (d + 1) + j, 0 - term);
    }
}

// Each run has n_parts blocks. labels is (runs, n), gains (runs, k, d + 1), costs (runs, n_parts).
__global__ void reassign(const float* __restrict__ x, const float* __restrict__ weights,
                         const float* __restrict__ centres, int* labels, u64* gains, double* costs,
                         i64 n, i64 d, i64 k, i64 n_parts, double scale) {
    __shared__ u64 table[TABLE];
    __shared__ double warp_costs[WARPS];
    const i64 run = blockIdx.x / n_parts, part = blockIdx.x % n_parts, size = k * (d + 1);
    const int n_groups = (int)((k + GROUP - 1) / GROUP);
    // Lanes that share a copy of the table wait for each other. With no room for one, go direct.
    const int n_copies = (int)lesser<i64>(TABLE / size, WARP);
    centres += run * n_groups * d * GROUP;
    labels += run * n;
    gains += run * size;

    for (int cell = threadIdx.x; cell < n_copies * size; cell += BLOCK) table[cell] = 0;
    __syncthreads();

    double cost = 0;
    for (i64 i = part * BLOCK + threadIdx.x; i < n; i += n_parts * BLOCK) {
        const Nearest best = nearest_centre(x + i, n, (int)d, centres, n_groups);
        const double weight = weights ? weights[i] : 1.f;
        const int old = labels[i];
        cost += weight * best.distance;
        if (old == best.label) continue;
        labels[i] = best.label;
        if (n_copies)
            move_point(table + threadIdx.x % n_copies * size, x + i, n, (int)d, weight * scale, old,
                       best.label);
        else
            move_point(gains, x + i, n, (int)d, weight * scale, old, best.label);
    }
    cost = warp_sum(cost);
    if (threadIdx.x % WARP == 0) warp_costs[threadIdx.x / WARP] = cost;
    __syncthreads();

    for (int cell = threadIdx.x; n_copies && cell < size; cell += BLOCK) {
        u64 sum = 0;
        for (int copy = 0; copy < n_copies; copy++) sum += table[copy * size + cell];
        if (sum) atomicAdd(gains + cell, sum);
    }
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < WARPS; warp++) cost += warp_costs[warp];
        costs[blockIdx.x] = cost;
    }
}
