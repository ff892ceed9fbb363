// What a kernel compiled for the host asks of the scheduler.
#pragma once
#pragma GCC visibility push(default)

struct Index { unsigned x, y, z; };
extern "C" Index threadIdx, blockIdx, blockDim, gridDim;

// What each lane brought to a meeting of its warp. Only the lanes in `present` came.
struct Meeting { unsigned present; unsigned long long brought[32]; };

extern "C" const Meeting& meet_warp(unsigned mask, unsigned long long value, int line);
extern "C" int meet_block(bool vote, int line);  // returns the number of true votes
extern "C" [[noreturn]] void fail(const char* what, int line);

#pragma GCC visibility pop
