// Pasted in front of every kernel file. No system headers: NVRTC has none.
// Every launch is one-dimensional, with BLOCK threads a block and static shared memory only.

typedef long long i64;
typedef unsigned long long u64;

constexpr int BLOCK = 256;
constexpr int WARP = 32;
constexpr int WARPS = BLOCK / WARP;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline i64 global_thread() { return (i64)blockIdx.x * BLOCK + threadIdx.x; }

template <class T> __device__ inline T lesser(T a, T b) { return a < b ? a : b; }

// N values that move in one instruction. At most 16 bytes.
template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };

// Every lane gets the warp's sum, added in a fixed order.
template <class T> __device__ inline T warp_sum(T value) {
    for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// The twins of backends/hashing.py.
__device__ inline u64 mix(u64 x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}
__device__ inline u64 pair(u64 high, u64 low) { return high << 32 | low; }
__device__ inline float uniform(u64 bits) { return (float)(int)(bits >> 40 | 1) / 8388608.f - 1.f; }

