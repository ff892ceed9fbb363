// CUDA's built-in names, for kernels compiled by g++. Like NVRTC, it includes no system header.
#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HERE int line = __builtin_LINE()

typedef decltype(sizeof 0) size_t;
constexpr int warpSize = 32;

#define VECTORS(name, T)                                                \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                  \
    struct alignas(16) name##4 { T x, y, z, w; };                       \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }          \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)

namespace host {

template <class To, class From> To bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
    return to;
}

inline int lane() { return threadIdx.x % 32; }

template <class T> T shuffle(unsigned mask, T value, int source, int line) {
    static_assert(sizeof(T) <= 8 && !__is_class(T), "only scalars can be shuffled");
    const Meeting& meeting = meet_warp(mask, bits<unsigned long long>(value), line);
    if (!(meeting.present >> source & 1)) fail("divergent warp: read from an absent lane", line);
    return bits<T>(meeting.brought[source]);
}

inline unsigned lanes_with(const Meeting& meeting, unsigned long long value) {
    unsigned lanes = 0;
    for (int i = 0; i < 32; i++) lanes |= unsigned(meeting.brought[i] == value) << i;
    return lanes & meeting.present;
}

}  // namespace host

inline void __syncthreads(HERE) { meet_block(false, line); }
inline int __syncthreads_count(int vote, HERE) { return meet_block(vote, line); }
inline int __syncthreads_or(int vote, HERE) { return meet_block(vote, line) != 0; }
inline int __syncthreads_and(int vote, HERE) { return meet_block(!vote, line) == 0; }
inline void __syncwarp(unsigned mask = ~0u, HERE) { meet_warp(mask, 0, line); }
inline void __threadfence() {}
inline void __threadfence_block() {}

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32, HERE) {
    return host::shuffle(mask, value, (host::lane() & -width) | (source & (width - 1)), line);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int step, int width = 32, HERE) {
    const int lane = host::lane();
    return host::shuffle(mask, value, lane % width >= step ? lane - step : lane, line);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int step, int width = 32, HERE) {
    const int lane = host::lane();
    return host::shuffle(mask, value, lane % width + step < width ? lane + step : lane, line);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32, HERE) {
    const int lane = host::lane(), other = lane ^ flip;
    return host::shuffle(mask, value, other / width <= lane / width ? other : lane, line);
}
inline unsigned __ballot_sync(unsigned mask, int vote, HERE) {
    return host::lanes_with(meet_warp(mask, vote != 0, line), 1);
}
inline int __any_sync(unsigned mask, int vote, HERE) { return __ballot_sync(mask, vote, line) != 0; }
inline int __all_sync(unsigned mask, int vote, HERE) { return !__any_sync(mask, !vote, line); }
template <class T> unsigned __match_any_sync(unsigned mask, T value, HERE) {
    const auto word = host::bits<unsigned long long>(value);
    return host::lanes_with(meet_warp(mask, word, line), word);
}

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> void __stcs(T* address, decltype(T()) value) { *address = value; }
template <class T> void __stcg(T* address, decltype(T()) value) { *address = value; }

// Integers only: floating-point atomics round differently from run to run, so kernels use none.
#define ATOMIC(name, T, updated) \
    inline T name(T* address, T value) { T old = *address; *address = updated; return old; }
#define ATOMIC_ORDER(T)                                 \
    ATOMIC(atomicMax, T, old > value ? old : value)     \
    ATOMIC(atomicMin, T, old < value ? old : value)
#define ATOMICS(T)                                                      \
    ATOMIC_ORDER(T)                                                     \
    ATOMIC(atomicAdd, T, old + value) ATOMIC(atomicExch, T, value)      \
    ATOMIC(atomicOr, T, old | value) ATOMIC(atomicAnd, T, old & value)  \
    inline T atomicCAS(T* address, T expected, T value) {               \
        return atomicExch(address, *address == expected ? value : *address); \
    }
ATOMICS(int) ATOMICS(unsigned) ATOMICS(unsigned long long) ATOMIC_ORDER(long long)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

inline unsigned __float_as_uint(float x) { return host::bits<unsigned>(x); }
inline int __float_as_int(float x) { return host::bits<int>(x); }
inline float __uint_as_float(unsigned x) { return host::bits<float>(x); }
inline float __int_as_float(int x) { return host::bits<float>(x); }
inline long long __double_as_longlong(double x) { return host::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return host::bits<double>(x); }

#define MATH(name, floats, doubles, call)                               \
    inline float name##f floats { return __builtin_##name##f call; }    \
    inline float name floats { return __builtin_##name##f call; }       \
    inline double name doubles { return __builtin_##name call; }
#define MATH1(name) MATH(name, (float a), (double a), (a))
#define MATH2(name) MATH(name, (float a, float b), (double a, double b), (a, b))
MATH1(sqrt) MATH1(exp) MATH1(exp2) MATH1(expm1) MATH1(log) MATH1(log2) MATH1(log1p) MATH1(fabs)
MATH1(floor) MATH1(ceil) MATH1(rint) MATH1(sin) MATH1(cos) MATH1(tanh) MATH1(erf)
MATH2(fmin) MATH2(fmax) MATH2(pow) MATH2(copysign)
MATH(fma, (float a, float b, float c), (double a, double b, double c), (a, b, c))
inline float rsqrtf(float x) { return 1 / sqrt(x); }
inline float __expf(float x) { return exp(x); }
inline float __logf(float x) { return log(x); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isnan(T x) { return x != x; }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }

// A kernel's parameters, described to the caller and filled from the caller's addresses.
namespace host {

typedef void Tell(const char* type, int n_bytes);
template <class T> const char* spelling() { return __PRETTY_FUNCTION__; }
template <class... A> void describe(void (*)(A...), Tell tell) { (tell(spelling<A>(), sizeof(A)), ...); }

template <int... I> struct Positions {
    template <class... A> static void call(void (*kernel)(A...), void** values) {
        kernel(*(A*)values[I]...);
    }
};
template <class... A> void call(void (*kernel)(A...), void** values) {
    Positions<__integer_pack(sizeof...(A))...>::call(kernel, values);
}

}  // namespace host

// A kernel's library has no zeroed data but its __shared__ arrays.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#define EXPORT extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(...)                                                          \
    EXPORT void host_entry(void** values) { host::call(&__VA_ARGS__, values); }     \
    EXPORT void host_describe(host::Tell tell) { host::describe(&__VA_ARGS__, tell); } \
    EXPORT void host_shared(char** ends) { ends[0] = __bss_start, ends[1] = _end; }

#undef HERE
#undef VECTORS
#undef ATOMIC
#undef ATOMIC_ORDER
#undef ATOMICS
#undef MATH
#undef MATH1
#undef MATH2
