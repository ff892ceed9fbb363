// Runs a CUDA grid on one host thread. Each CUDA thread is a fibre, and blocks run one by one.
// A warp runs as far as it can before the next starts, and so does each lane: the schedule that
// is least kind to a missing barrier.

#include "scheduler.h"

#include <cstdio>
#include <cstring>

#if !defined(__x86_64__) || !defined(__linux__)
#define PORTABLE_FIBRES
#endif
#ifdef PORTABLE_FIBRES
#include <ucontext.h>
#endif
#ifdef ANNOTATE_FIBRES
#include <sanitizer/asan_interface.h>
#endif

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 128 * 1024 + 320;  // the odd part spreads stacks over the cache

enum State { READY, AT_WARP, AT_BLOCK, DONE };

struct Context {
#ifdef PORTABLE_FIBRES
    ucontext_t saved;
#else
    void* saved;
#endif
    const void* stack;
    size_t stack_bytes;
};

struct Fibre : Context {
    State state;
    int line;
    unsigned mask;
    unsigned long long value;
    const Meeting* meeting;
};

alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
Fibre fibres[MAX_THREADS];
Context scheduler;
Meeting meetings[32];
int n_started, n_votes;
void (*kernel)(void**);
void** arguments;
char failure[256];

#ifndef PORTABLE_FIBRES
extern "C" void swap_stacks(void** save, void* resume);
asm(R"(
    .pushsection .text
    .type swap_stacks, @function
swap_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");
#endif

void arrive(Context& here) {
#ifdef ANNOTATE_FIBRES
    if (&here == &scheduler) __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
    else __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes);
#endif
}

void transfer(Context& from, Context& to) {
#ifdef ANNOTATE_FIBRES
    void* unused;
    __sanitizer_start_switch_fiber(&unused, to.stack, to.stack_bytes);
#endif
#ifdef PORTABLE_FIBRES
    swapcontext(&from.saved, &to.saved);
#else
    swap_stacks(&from.saved, to.saved);
#endif
    arrive(from);
}

void suspend(State state, int line) {
    Fibre& fibre = fibres[threadIdx.x];
    fibre.state = state;
    fibre.line = line;
    transfer(fibre, scheduler);
}

// A fibre outlives its thread, and serves the same index in every later block.
void serve() {
    arrive(fibres[threadIdx.x]);
    for (;;) {
        kernel(arguments);
        suspend(DONE, 0);
    }
}

void start(int thread) {
    Fibre& fibre = fibres[thread];
    fibre.stack = stacks[thread];
    fibre.stack_bytes = STACK_BYTES;
#ifdef ANNOTATE_FIBRES
    __asan_unpoison_memory_region(fibre.stack, STACK_BYTES);
#endif
#ifdef PORTABLE_FIBRES
    getcontext(&fibre.saved);
    fibre.saved.uc_stack.ss_sp = stacks[thread];
    fibre.saved.uc_stack.ss_size = STACK_BYTES;
    makecontext(&fibre.saved, serve, 0);
#else
    void** frame = (void**)(stacks[thread] + STACK_BYTES) - 8;  // six registers, serve, no caller
    memset(frame, 0, 8 * sizeof(void*));
    frame[6] = (void*)serve;
    fibre.saved = frame;
#endif
}

void report(const char* what, int thread, int line) {
    snprintf(failure, sizeof failure, "%s (line %d, block %u, thread %d)", what, line, blockIdx.x,
             thread);
}

// Releases each group of lanes that waits on one line under one mask. Lanes that have returned
// are not waited for.
bool release_lanes(Fibre* warp) {
    bool released = false;
    for (int first = 0; first < 32; first++) {
        if (warp[first].state != AT_WARP) continue;
        const unsigned mask = warp[first].mask;
        Meeting& meeting = meetings[first];
        meeting.present = 0;
        bool complete = true;
        for (int lane = 0; lane < 32 && complete; lane++) {
            const Fibre& other = warp[lane];
            if (!(mask >> lane & 1) || other.state == DONE) continue;
            complete = other.state == AT_WARP && other.mask == mask && other.line == warp[first].line;
            meeting.present |= 1u << lane;
            meeting.brought[lane] = other.value;
        }
        if (!complete) continue;
        for (int lane = 0; lane < 32; lane++)
            if (meeting.present >> lane & 1) warp[lane].state = READY, warp[lane].meeting = &meeting;
        released = true;
    }
    return released;
}

bool run_warp(int base, bool reversed) {
    do {
        for (int i = 0; i < 32; i++) {
            threadIdx.x = base + (reversed ? 31 - i : i);
            if (fibres[threadIdx.x].state == READY) transfer(scheduler, fibres[threadIdx.x]);
            if (*failure) return false;
        }
    } while (release_lanes(fibres + base));
    for (int thread = base; thread < base + 32; thread++)
        if (fibres[thread].state == AT_WARP) {
            report("divergent warp: a lane in the mask never came", thread, fibres[thread].line);
            return false;
        }
    return true;
}

bool run_block(int n_threads, bool reversed) {
    for (int thread = 0; thread < n_threads; thread++) fibres[thread].state = READY;
    for (;;) {
        for (int base = 0; base < n_threads; base += 32)
            if (!run_warp(reversed ? n_threads - 32 - base : base, reversed)) return false;
        int line = n_votes = 0;
        for (int thread = 0; thread < n_threads; thread++) {
            Fibre& fibre = fibres[thread];
            if (fibre.state == DONE) continue;
            if (line && fibre.line != line) {
                report("divergent block: threads wait at different barriers", thread, fibre.line);
                return false;
            }
            line = fibre.line;
            n_votes += fibre.value;
            fibre.state = READY;
        }
        if (!line) return true;
    }
}

}  // namespace

const Meeting& meet_warp(unsigned mask, unsigned long long value, int line) {
    if (!(mask >> threadIdx.x % 32 & 1)) fail("divergent warp: a lane is not in its own mask", line);
    Fibre& fibre = fibres[threadIdx.x];
    fibre.mask = mask;
    fibre.value = value;
    suspend(AT_WARP, line);
    return *fibre.meeting;
}

int meet_block(bool vote, int line) {
    fibres[threadIdx.x].value = vote;
    suspend(AT_BLOCK, line);
    return n_votes;
}

void fail(const char* what, int line) {
    report(what, threadIdx.x, line);
    suspend(DONE, line);
    __builtin_unreachable();
}

#ifndef ANNOTATE_FIBRES
// Without the sanitizers' libraries, the compiler's checks of pointers report here.
struct Place { const char* file; unsigned line; };
extern "C" void __ubsan_handle_type_mismatch_v1(const Place* place, void* pointer) {
    fail(pointer ? "misaligned address" : "null pointer", place->line);
}
#endif

// Returns what went wrong, or null. `shared` is filled with NaNs before each block.
extern "C" const char* run_grid(void (*entry)(void**), void** values, int n_blocks, int n_threads,
                                bool reversed, char* shared, size_t shared_bytes) {
    kernel = entry;
    arguments = values;
    *failure = 0;
    gridDim = {(unsigned)n_blocks, 1, 1};
    blockDim = {(unsigned)n_threads, 1, 1};
    while (n_started < n_threads) start(n_started++);
    for (int block = 0; block < n_blocks; block++) {
        blockIdx.x = reversed ? n_blocks - 1 - block : block;
        if (shared_bytes) memset(shared, 0xff, shared_bytes);
        if (!run_block(n_threads, reversed)) {
            n_started = 0;
            return failure;
        }
    }
    return nullptr;
}
