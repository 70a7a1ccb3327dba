//! Every kind of finding that a run or a build can give. Each one's doc comment is its page in the manual.

use crate::{Finding, Stage};

macro_rules! rules {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal, $advice:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Rule {
            $($(#[doc = $doc])+ $variant,)+
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Rule::$variant => $name,)+ }
            }

            /// What to do about a finding.
            pub fn advice(self) -> &'static str {
                match self { $(Rule::$variant => $advice,)+ }
            }

            /// Markdown.
            pub fn documentation(self) -> String {
                let lines: &[&str] = match self { $(Rule::$variant => &[$($doc),+],)+ };
                lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n")
            }
        }
    };
}

rules! {
    /// A kernel, a copy or a memset touches global memory outside the allocation or variable that its pointer came
    /// from.
    ///
    /// A GPU faults only if nothing is mapped there, so most overruns silently hit padding or a neighbour.
    ///
    /// ```cuda
    /// int i = blockIdx.x * blockDim.x + threadIdx.x;
    /// out[i] = 0;  // the last block runs past the end
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// if (i < n) out[i] = 0;
    /// ```
    OutOfBounds = "out-of-bounds", "compare the index with the size, and check that sizes are given in bytes";
    /// An access leaves the `__shared__` variable that its pointer came from, even if it lands in the next one.
    ///
    /// It reads or overwrites another variable, and which one depends on how the compiler has laid them out. The size
    /// of an `extern __shared__` array is the launch's third argument.
    ///
    /// ```cuda
    /// __shared__ float tile[128];
    /// tile[threadIdx.x + 1] = 0;  // with 128 threads
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// __shared__ float tile[128 + 1];
    /// ```
    SharedOutOfBounds = "shared-out-of-bounds", "size the array for the block, halo included; dynamic shared memory is given in bytes";
    /// An access leaves a thread's own array, even if it lands in another variable of the same frame.
    ///
    /// The compiler assumes that this cannot happen, so the result can change with the optimisation level.
    ///
    /// ```cuda
    /// int digits[10];
    /// for (; v; v /= base) digits[count++] = v % base;  // base 2 needs 32
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// int digits[32];
    /// ```
    LocalOutOfBounds = "local-out-of-bounds", "bound the index, or make the array larger";
    /// Memory is used after it was freed.
    ///
    /// A GPU may have given the address to a new allocation, whose data is then read or overwritten. cuvet never hands
    /// out an address twice, so the error always shows.
    ///
    /// ```cuda
    /// cudaFree(data);
    /// cudaMalloc(&data, 2 * bytes);
    /// use<<<grid, block>>>(view);  // a copy of the old `data`
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// view = data;
    /// use<<<grid, block>>>(view);
    /// ```
    ///
    /// The rule also covers a pointer that a function returns to one of its own variables, and a host buffer that dies
    /// while a graph or a batched copy still needs it. Memory that `cuMemUnmap` has unmapped counts as freed, and so
    /// does another process's that has been closed or freed there.
    UseAfterFree = "use-after-free", "free the memory after its last use, and renew every copy of the pointer when it is reallocated";
    /// An access of N bytes has an address that is no multiple of N.
    ///
    /// A GPU fails with `cudaErrorMisalignedAddress`. The access is reported even where ptxas narrows it so that it
    /// passes.
    ///
    /// ```cuda
    /// float4 v = *(float4 *)(data + 1);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// float4 v = make_float4(data[1], data[2], data[3], data[4]);
    /// ```
    ///
    /// A `char` array that is cast to a wider type is aligned only by chance, and is reported if ptxas puts it where
    /// the access fails: declare it with `alignas`.
    Misaligned = "misaligned", "align the pointer, or use a narrower type";
    /// A type that a kernel takes, is pointed to, or has as a variable is laid out in one way for the host and in
    /// another for the device, and the kernel touches a member that has moved.
    ///
    /// The kernel then reads other bytes than the host wrote.
    ///
    /// ```cuda
    /// struct Grid {
    /// #ifndef __CUDA_ARCH__
    ///   std::string name;
    /// #endif
    ///   int width;
    /// };
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// struct Grid { int width; };
    /// struct NamedGrid { std::string name; Grid grid; };  // for the host alone
    /// ```
    ///
    /// If both sides have the same members and another compiler agrees with the host, the finding is against the front
    /// end.
    LayoutMismatch = "layout-mismatch", "keep `__CUDA_ARCH__` out of the type's definition, and pack it alike on both sides";
    /// Two of a program's files give one kernel different bodies, or one struct different layouts.
    ///
    /// C++'s one-definition rule forbids that, and no compiler has to say so: the linker may keep either body, and each
    /// file reads the struct in its own way. The usual cause is a macro that the files set differently, or one that
    /// only nvcc sets.
    ///
    /// ```cuda
    /// struct Body {
    ///   int id;
    /// #ifdef __CUDACC__
    ///   __align__(16)  // a .cpp file sees another layout
    /// #endif
    ///   float velocity[4];
    /// };
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// struct Body { int id; alignas(16) float velocity[4]; };
    /// ```
    DefinitionsDiffer = "definitions-differ", "give every file the same definition, or put each in an anonymous namespace";
    /// A call frees what was never allocated, was allocated in another way, or is free already.
    ///
    /// The call fails and the memory leaks, or a second free releases a newer allocation at the same address.
    ///
    /// ```cuda
    /// cudaMallocHost(&staging, bytes);
    /// cudaFree(staging);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaFreeHost(staging);
    /// ```
    InvalidFree = "invalid-free", "free each allocation once, by its first address and with the call that matches its allocation";
    /// The source and the destination of a copy share a byte.
    ///
    /// A GPU copies the parts in no set order, so some of them are overwritten before they are read. Rows that only
    /// interleave are no error, and a copy onto itself is a note.
    ///
    /// ```cuda
    /// cudaMemcpy(window + 1, window, bytes, cudaMemcpyDeviceToDevice);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaMemcpy(spare, window, bytes, cudaMemcpyDeviceToDevice);
    /// cudaMemcpy(window + 1, spare, bytes, cudaMemcpyDeviceToDevice);
    /// ```
    OverlappingCopy = "overlapping-copy", "copy through a second buffer";
    /// Host code reads or writes memory that only the device can reach.
    ///
    /// The program dies of a segmentation fault.
    ///
    /// ```cuda
    /// cudaMalloc(&total, sizeof(int));
    /// *total = 0;
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaMemset(total, 0, sizeof(int));
    /// ```
    DevicePointerOnHost = "device-pointer-on-host", "copy the data with cudaMemcpy, or allocate it with cudaMallocManaged";
    /// A kernel follows a pointer to the host's ordinary memory, such as that of `malloc`, a `std::vector` or the
    /// stack.
    ///
    /// On most systems a GPU cannot reach it, and fails with `cudaErrorIllegalAddress`.
    ///
    /// ```cuda
    /// std::vector<float> values(n);
    /// scale<<<grid, block>>>(values.data());
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// thrust::device_vector<float> values(n);
    /// scale<<<grid, block>>>(values.data().get());
    /// ```
    HostPointerToKernel = "host-pointer-to-kernel", "copy the data to the device, or allocate it with cudaMallocManaged or cudaMallocHost";
    /// A kernel follows a pointer to the memory of another GPU, to which its own has no access.
    ///
    /// The kernel fails with `cudaErrorIllegalAddress`. Peer access goes one way, and does not cover the memory of
    /// `cudaMallocAsync`, whose pool has its own list. Copies need no peer access.
    ///
    /// ```cuda
    /// cudaSetDevice(1);
    /// cudaMalloc(&theirs, bytes);
    /// cudaSetDevice(0);
    /// use<<<grid, block>>>(theirs);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaDeviceEnablePeerAccess(1, 0);
    /// use<<<grid, block>>>(theirs);
    /// ```
    PeerAccess = "peer-access", "launch on the GPU that holds the memory, copy the data over, or enable access to it";
    /// A kernel, a copy or a memset uses memory that `cuMemMap` has mapped, and `cuMemSetAccess` has not allowed that.
    ///
    /// The access fails. A new mapping allows nothing, even where an earlier one at its address did, and each GPU needs
    /// an entry of its own.
    ///
    /// ```cuda
    /// cuMemMap(base + size, more, 0, handle, 0);
    /// fill<<<grid, block>>>((int *)base);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cuMemSetAccess(base + size, more, &read_write, 1);
    /// fill<<<grid, block>>>((int *)base);
    /// ```
    MemoryProtection = "memory-protection", "after each cuMemMap, call cuMemSetAccess for every GPU that uses the range, with CU_MEM_ACCESS_FLAGS_PROT_READWRITE if it writes";
    /// Under dynamic parallelism, a kernel passes a pointer to its local memory, shared memory or parameters to a child
    /// launch.
    ///
    /// The child has memory of its own at that address.
    ///
    /// ```cuda
    /// __shared__ int tile[64];
    /// child<<<1, 64>>>(rows_of(tile));
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// child<<<1, 64>>>(scratch + 64 * blockIdx.x);  // from cudaMalloc
    /// ```
    LocalPointerToChild = "local-pointer-to-child", "put the data in global memory, such as a __device__ variable or memory from cudaMalloc";
    /// A note: memory is still allocated when the program ends.
    ///
    /// That is harmless at the end, but the same code in a loop runs the GPU out of memory. The note is left out if the
    /// program or a launch has failed.
    ///
    /// ```cuda
    /// cudaMalloc(&scratch, bytes);
    /// use<<<grid, block>>>(scratch);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// use<<<grid, block>>>(scratch);
    /// cudaFree(scratch);
    /// ```
    Leak = "leak", "free it, if the program is to run for long";
    /// An uninitialized value from global memory decides a branch, makes an address, or goes into arithmetic whose
    /// result is stored to global memory or printed.
    ///
    /// Fresh memory often holds zeros, so the program works until an allocation is reused.
    ///
    /// ```cuda
    /// cudaMalloc(&counts, bytes);
    /// histogram<<<grid, block>>>(counts, data);  // it adds to the counts
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaMemset(counts, 0, bytes);
    /// histogram<<<grid, block>>>(counts, data);
    /// ```
    ///
    /// Copying such a value is no error, since padding is copied all the time. Whatever the host stores to managed or
    /// pinned memory counts as written. It is a warning if a copy to the host takes [results that nothing
    /// wrote](../explanation/sanitizers.md#results-that-nothing-wrote).
    UninitializedGlobal = "uninitialized-global", "cudaMalloc does not clear memory: fill it first, for instance with cudaMemset";
    /// An uninitialized value from shared memory is used, in one of the ways that
    /// [`uninitialized-global`](uninitialized-global.md) lists.
    ///
    /// Shared memory holds whatever the last block left there.
    ///
    /// ```cuda
    /// if (i < n) tile[t] = in[i];
    /// __syncthreads();
    /// if (t < 64) out[t] = tile[t] + tile[t + 64];
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// tile[t] = i < n ? in[i] : 0;
    /// ```
    UninitializedShared = "uninitialized-shared", "write every element that is read, then call __syncthreads()";
    /// A thread's own variable or array is used before it has a value, in one of the ways that
    /// [`uninitialized-global`](uninitialized-global.md) lists.
    ///
    /// The compiler may give it any value, and remove the code that depends on it.
    ///
    /// ```cuda
    /// float sum;
    /// for (int k = 0; k < n; k++) sum += row[k];
    /// out[i] = sum;
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// float sum = 0;
    /// ```
    UninitializedLocal = "uninitialized-local", "give the variable a value on every path";
    /// A data race: two threads touch the same shared memory, one of them writes, and nothing orders them.
    ///
    /// The result depends on how the warps are scheduled, so it can be right in every test and wrong on another GPU.
    /// Order comes from `__syncthreads()`, `__syncwarp()`, or a flag with fences. Threads of one warp race too, and so
    /// does `volatile` data. A flag that is only polled does not, nor do writes of the same value.
    ///
    /// ```cuda
    /// tile[t] = in[t];
    /// out[t] = tile[127 - t];
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// tile[t] = in[t];
    /// __syncthreads();
    /// out[t] = tile[127 - t];
    /// ```
    ///
    /// An asynchronous copy (`cp.async`, `__pipeline_memcpy_async`) races with every thread until the one that started
    /// it has waited for it, and with the others until a barrier follows that wait. An mbarrier races with its own
    /// initialization unless a barrier comes between.
    ///
    /// It is a warning if only a shuffle or a vote comes between the two. Those order no memory, though GPUs usually
    /// give the intended result.
    SharedRace = "shared-race", "put __syncthreads() between the two or, within a warp, __syncwarp(); or use atomics";
    /// A data race: two threads, of one block or of two, touch the same global memory, one of them writes, and nothing
    /// orders them.
    ///
    /// Updates are lost, or a thread reads old data. The rules of [`shared-race`](shared-race.md) apply here too.
    ///
    /// ```cuda
    /// *total += value;  // in every thread
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// atomicAdd(total, value);
    /// ```
    ///
    /// A flag orders data only with a fence or a release before it is set, and a fence or an acquire after it is read,
    /// all of a scope that includes both threads. Without the reader's fence a plain load can get an old value from the
    /// L1 cache. That is an error if the reader's block touched the same 32 bytes before the flag, and else a warning.
    ///
    /// ```cuda
    /// while (atomicAdd(ready, 0) == 0) {}
    /// sum += totals[block - 1];  // no __threadfence() before
    /// ```
    ///
    /// A test of a word followed by an update of it is reported where the result depends on the order, as in `if
    /// (*taken < limit) atomicAdd(taken, 1)`.
    GlobalRace = "global-race", "use atomics, or order the two with a barrier, or with __threadfence() and a flag; blocks meet only between launches";
    /// A block touches the distributed shared memory of another in its cluster that may have exited.
    ///
    /// A GPU then fails with `cudaErrorLaunchFailure`. It is a warning if the other block may not have started.
    ///
    /// ```cuda
    /// cluster.sync();
    /// out[t] = cluster.map_shared_rank(table, 0)[t];
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// out[t] = cluster.map_shared_rank(table, 0)[t];
    /// cluster.sync();
    /// ```
    ClusterSharedLifetime = "cluster-shared-lifetime", "call cluster.sync() after the last access, so that the owner waits for it";
    /// A `wgmma` or a bulk copy (TMA) reads shared memory that threads have written, and no `fence.proxy.async` lies
    /// between the two.
    ///
    /// They go through another path to memory, which barriers alone do not order, so they may read old data.
    ///
    /// ```cuda
    /// tile[t] = x;
    /// __syncthreads();
    /// if (t == 0) store_tile(&map, tile);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// tile[t] = x;
    /// cuda::ptx::fence_proxy_async();
    /// __syncthreads();
    /// ```
    ///
    /// A tensor map that the kernel has changed needs `fence.proxy.tensormap` in the same way.
    ///
    /// It is a warning if the copy overwrites the memory, or reads it from global memory: `cuda::memcpy_async` does
    /// both with no fence.
    ProxyFence = "proxy-fence", "call fence.proxy.async in each writing thread, after its writes and before the barrier";
    /// A thread uses the accumulators of a `wgmma` before a `wgmma.wait_group` has covered it.
    ///
    /// PTX leaves their values undefined. ptxas often adds the wait itself, and then runs every `wgmma` of the kernel
    /// one at a time.
    ///
    /// ```cuda
    /// wgmma(d, a, b);
    /// wgmma_commit_group();
    /// out[t] = d[0];
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// wgmma_commit_group();
    /// wgmma_wait_group<0>();
    /// out[t] = d[0];
    /// ```
    WgmmaWait = "wgmma-wait", "call wgmma.commit_group, and then wgmma.wait_group with a count that leaves this group out";
    /// The warps of a block ask with `setmaxnreg.inc` for more registers than the others give back.
    ///
    /// A GPU hangs. A block has only the registers that it was launched with: the kernel's count for each of its
    /// threads.
    ///
    /// ```cuda
    /// // 384 threads with 168 registers each; 40 + 240 + 240 is more than 3 * 168
    /// if (is_producer) setmaxnreg_dec<40>(); else setmaxnreg_inc<240>();
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// if (is_producer) setmaxnreg_dec<40>(); else setmaxnreg_inc<232>();
    /// ```
    RegisterPool = "register-pool", "lower the counts until their sum over the warpgroups is at most the block's own";
    /// A bulk or tensor copy (TMA) breaks one of the hardware's rules.
    ///
    /// For most of these a GPU reports `cudaErrorIllegalInstruction`. The size must be a multiple of 16 bytes, and so
    /// must the distance of the first coordinate from the start of a row. A store has no negative coordinate. The
    /// instruction must have the dimensions and the mode of its tensor map.
    ///
    /// ```cuda
    /// load_tile(tile, &map_of_floats, /* x = */ 1, y, &barrier);  // 4 bytes into the row
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// load_tile(tile, &map_of_floats, /* x = */ 0, y, &barrier);  // then read from tile + 1
    /// ```
    InvalidBulkCopy = "invalid-bulk-copy", "hold the copy's size and coordinates against its tensor map";
    /// Two operations in different streams touch the same memory, one of them writes, and no event or wait orders them.
    ///
    /// They may run in either order or at once, so the result changes with the sizes and the load of the GPU.
    ///
    /// ```cuda
    /// cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice);  // may return before the data has arrived
    /// use<<<grid, block, 0, non_blocking_stream>>>(data);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaMemcpyAsync(data, host, bytes, cudaMemcpyHostToDevice, non_blocking_stream);
    /// use<<<grid, block, 0, non_blocking_stream>>>(data);
    /// ```
    ///
    /// The same goes for the host and work that it has not waited for, in managed or pinned memory; for
    /// `cudaMallocAsync` memory and its allocation or free; and for a programmatic dependent launch that touches what
    /// the kernel before it uses, before it calls `cudaGridDependencySynchronize()`. The streams may be those of
    /// different GPUs, each of which has a default stream of its own, or of processes that share the memory.
    StreamRace = "stream-race", "order the two with cudaStreamWaitEvent, or wait with cudaStreamSynchronize";
    /// Threads of a block meet at different `__syncthreads()` calls, or some skip one and carry on.
    ///
    /// The block may hang, or the barrier may order nothing. Threads that return early are no error.
    ///
    /// ```cuda
    /// if (t < active) { tile[t] = v; __syncthreads(); }
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// if (t < active) tile[t] = v;
    /// __syncthreads();
    /// ```
    DivergentBarrier = "divergent-barrier", "move the barrier out of the branch, so that every thread reaches it";
    /// A lane calls a `_sync` function whose mask leaves it out, a lane in the mask never calls it, or a shuffle reads
    /// a lane that takes no part and the value is used.
    ///
    /// CUDA leaves the result undefined, and the warp may hang.
    ///
    /// ```cuda
    /// if (lane < 16) sum += __shfl_down_sync(0x0000ffff, sum, 8);  // lanes 8 to 15 read lanes 16 to 23
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// float above = __shfl_down_sync(0xffffffff, sum, 8);
    /// if (lane < 8) sum += above;
    /// ```
    WarpMask = "warp-mask", "name exactly the lanes that make the call, and read only from those";
    /// No thread of a launch can ever go on.
    ///
    /// A GPU hangs. The finding shows where each thread waits.
    ///
    /// ```cuda
    /// if (threadIdx.x == 0) while (atomicAdd(ready, 0) == 0) {}
    /// __syncthreads();
    /// if (threadIdx.x == 1) atomicExch(ready, 1);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// if (threadIdx.x == 1) atomicExch(ready, 1);  // before the barrier
    /// ```
    ///
    /// Only as many blocks run at once as the GPU has threads, registers and shared memory for, so blocks that wait for
    /// the rest of a larger grid never end. The finding then says how many fit, and what limits them. A stream that
    /// waits with `cuStreamWaitValue32` for a value that nothing is left to write is a deadlock too.
    Deadlock = "deadlock", "make sure that what each thread waits for can happen while it waits";
    /// An integer is divided by zero.
    ///
    /// A GPU does not trap, so the program goes on with a meaningless value, and a compiler may drop the code.
    ///
    /// ```cuda
    /// mean[i] = sum[i] / count[i];  // an empty bin
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// mean[i] = count[i] ? sum[i] / count[i] : 0;
    /// ```
    DivisionByZero = "division-by-zero", "test the divisor first";
    /// Signed arithmetic overflows.
    ///
    /// That is undefined behaviour, which lets the optimiser do anything. This rule needs clang to read the file.
    ///
    /// ```cuda
    /// int area = width * height;  // 50,000 by 50,000
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// long long area = (long long)width * height;
    /// ```
    SignedOverflow = "signed-overflow", "use a wider or an unsigned type";
    /// A warning: a 32-bit product wraps around on its way into an address, and its true value is an offset in an
    /// allocation of over 4 GiB.
    ///
    /// Unsigned arithmetic may wrap, so nothing faults, and the kernel uses the wrong element.
    ///
    /// ```cuda
    /// unsigned char *cells = table + row * width;  // with an unsigned row
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// unsigned char *cells = table + (size_t)row * width;
    /// ```
    IndexWrap = "index-wrap", "widen a factor before the product, as in (size_t)row * width";
    /// A shift's count is negative, or not less than the width of its type.
    ///
    /// That is undefined behaviour, and the result can differ between a constant count and a variable one. This rule
    /// needs clang to read the file.
    ///
    /// ```cuda
    /// unsigned below = (1u << lanes) - 1;  // with 32 lanes
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// unsigned below = (1ull << lanes) - 1;
    /// ```
    ShiftRange = "shift-range", "treat that count as a case of its own, or shift a wider type";
    /// A function that returns a value runs off its end.
    ///
    /// That is undefined behaviour, so the optimiser may remove the test that leads there. This rule needs clang to
    /// read the file.
    ///
    /// ```cuda
    /// __device__ int sign(int x) { if (x > 0) return 1; if (x < 0) return -1; }
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// __device__ int sign(int x) { return (x > 0) - (x < 0); }
    /// ```
    MissingReturn = "missing-return", "return a value on every path";
    /// The condition of a `__builtin_assume` is false, or a `__builtin_unreachable()` is reached.
    ///
    /// The compiler has relied on the promise, so its code may be wrong for this input. This rule needs clang to read
    /// the file.
    ///
    /// ```cuda
    /// __builtin_assume(threadIdx.x < 128);  // launched with 256 threads
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// __builtin_assume(threadIdx.x < 256);
    /// ```
    FalseAssumption = "false-assumption", "correct the assumption, or remove it";
    /// A float is converted to an integer type that cannot hold it, and clang's optimiser changes the result.
    ///
    /// C++ leaves that conversion undefined. nvcc clamps such a value, so this is reported only for clang.
    ///
    /// ```cuda
    /// int bin = (int)(x * 1e12f);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// int bin = __float2int_rz(x * 1e12f);
    /// ```
    ConversionRange = "conversion-range", "clamp the value first, or convert with __float2int_rz and its kin";
    /// Memory that a kernel writes is reached both through a `__restrict__` parameter and through another one.
    ///
    /// The compiler takes the two for separate memory, and may read before it writes.
    ///
    /// ```cuda
    /// __global__ void blur(float *__restrict__ out, const float *__restrict__ in);
    /// blur<<<grid, block>>>(image, image);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// blur<<<grid, block>>>(blurred, image);
    /// ```
    ///
    /// The rule also covers a kernel that reads with `__ldg` (`ld.global.nc`) what it has written, and may get the old
    /// value even after a barrier. Other `__restrict__` pointers are reported only if optimisation changes the result.
    RestrictAliasing = "restrict-aliasing", "pass separate buffers, or remove __restrict__";
    /// Memory is accessed as two unrelated types, and that changes the result of an optimised build.
    ///
    /// The optimiser assumes that such accesses never overlap, and reorders them. Casts that change nothing are not
    /// reported.
    ///
    /// ```cuda
    /// *value = 1.0f;
    /// unsigned bits = *(unsigned *)value;
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// unsigned bits = __float_as_uint(*value);
    /// ```
    StrictAliasing = "strict-aliasing", "convert with memcpy or __float_as_uint and its kin, or build with -fno-strict-aliasing";
    /// Inline assembly breaks its contract with the compiler.
    ///
    /// The compiler knows only the constraints, and may drop, move or overwrite whatever they leave out. The assembly
    /// reads an `=` operand or writes it only sometimes; it touches memory that the code around it touches too, with no
    /// `"memory"` clobber; or it takes the carry flag from another `asm` statement.
    ///
    /// ```cuda
    /// asm("add.s32 %0, %0, %1;" : "=r"(sum) : "r"(x));
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// asm("add.s32 %0, %0, %1;" : "+r"(sum) : "r"(x));
    /// ```
    AsmConstraint = "asm-constraint", "use \"+\" for an operand that is read or kept, declare \"memory\", and keep a carry chain in one statement";
    /// An `assert` in device code fails.
    ///
    /// The launch ends with `cudaErrorAssert`, and every later call to that GPU fails too.
    ///
    /// ```cuda
    /// assert(label[i] < classes);  // the labels count from 1
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// assert(label[i] - 1 < classes);
    /// ```
    DeviceAssert = "device-assert", "find out why the condition is false for this thread";
    /// A kernel calls `__trap()`, or does something else that stops a GPU, such as a call through a bad pointer.
    ///
    /// The launch fails, and so does every later call to that GPU.
    ///
    /// ```cuda
    /// if (used == capacity) __trap();
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// if (used == capacity) { *overflowed = true; return; }  // for the host to handle
    /// ```
    Trap = "trap", "find out why this thread gets here";
    /// A thread's calls go deeper than its stack.
    ///
    /// The compiler cannot size the stack for recursion, and a thread gets 1 KiB by default. The launch fails, or
    /// overwrites other memory.
    ///
    /// ```cuda
    /// __device__ int depth(Node *node) { return node ? 1 + max(depth(node->left), depth(node->right)) : 0; }
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cudaDeviceSetLimit(cudaLimitStackSize, 16 << 10);  // on the host, before the launch
    /// ```
    StackOverflow = "stack-overflow", "recurse less deeply, or raise the limit with cudaDeviceSetLimit(cudaLimitStackSize, ...)";
    /// A call to the runtime or the driver fails.
    ///
    /// A program that goes on then works with data that never arrived.
    ///
    /// ```cuda
    /// cudaMemcpy2D(device, pitch, host, width - 1, width, rows, cudaMemcpyHostToDevice);  // a pitch under the width
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// CHECK(cudaMemcpy2D(device, pitch, host, width, width, rows, cudaMemcpyHostToDevice));
    /// ```
    ///
    /// It is an error if work is lost, as with a copy, a memset or a broken capture, or if the call uses something
    /// outside its context or after its module is unloaded. Otherwise it is a warning. It is a note if the program
    /// [recovers](../reference/runtime.md#failed-calls).
    ApiError = "api-error", "check what each call returns";
    /// A kernel never runs: the binary has no code for this GPU, the launch passes a limit, or an argument is bad.
    ///
    /// `<<<>>>` returns nothing, so the program goes on with its output unwritten.
    ///
    /// ```cuda
    /// fill<<<1, 2048>>>(data);  // a block has at most 1,024 threads
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// fill<<<2, 1024>>>(data);
    /// CHECK(cudaGetLastError());
    /// ```
    ///
    /// Its stage is `launch`. It is a note if the program [recovers](../reference/runtime.md#failed-calls).
    LaunchFailure = "launch-failure", "call cudaGetLastError() after each launch, and check what it returns";
    /// The program exits with a status other than 0, or is killed by a signal.
    ///
    /// If every level agrees and nothing else explains it, the program's own logic is wrong, and this is an error.
    /// Otherwise it is a note.
    ///
    /// ```cuda
    /// if (result != expected) return 1;  // a sum of floats, against the host's
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// if (fabs(result - expected) > 1e-5 * fabs(expected)) return 1;
    /// ```
    ProgramFailure = "program-failure", "look at the program's own output and logic";
    /// A compiler changes what the program does.
    ///
    /// The source is right, and a GPU would give a wrong answer. The stage is `front-end` if the PTX departs from the
    /// source, and `ptxas` if the SASS departs from the PTX. The finding shows the first wrong value.
    ///
    /// ```cuda
    /// int bin = max(min((int)threadIdx.x, last), 0);
    /// atomicAdd(count, bin == last);  // ptxas 13.0 makes this comparison true for every thread
    /// ```
    ///
    /// The [tutorial](../tutorial/ptxas-bug.md) repairs this example. `cuvet cc` repairs only faults of ptxas. For one
    /// of the front end, the finding names flags or a version that get it right.
    WrongCode = "wrong-code", "build with `cuvet cc`, or find a compiler version without the fault with `cuvet bisect`";
    /// The SASS uses the result of a variable-latency instruction, such as a load, or overwrites one of its registers,
    /// without waiting on its scoreboard.
    ///
    /// A GPU then gives a result that depends on timing, and may often be right. The stage is `ptxas`.
    ///
    /// ```text
    /// LDG.E R2, desc[UR4][R2.64]    sets scoreboard 2
    /// FADD R5, R2, R2               does not wait on it
    /// ```
    ///
    /// The finding names both instructions and the register; see [scoreboards](../explanation/verdicts.md#scoreboards).
    MissingWait = "missing-wait", "build with `cuvet cc`, or find a compiler version without the fault with `cuvet bisect`";
    /// The front end writes PTX that ptxas rejects, for source that it has accepted.
    ///
    /// The build fails through no fault of the source. PTX from your own `asm` statements is not counted. The finding
    /// quotes ptxas's error and the line of PTX.
    ///
    /// ```sh
    /// cuvet bisect app.cu
    /// cuvet reduce --out report app.cu
    /// ```
    InvalidPtx = "invalid-ptx", "find a compiler version without the fault with `cuvet bisect`";
    /// A compiler dies, or reports an internal error.
    ///
    /// That is the compiler's bug, whatever the source holds. The finding names the tool, and says whether a lower
    /// optimisation level gets through. `cuvet cc` works around a crash of ptxas.
    ///
    /// ```sh
    /// cuvet cc -arch=sm_90 app.cu -o app
    /// cuvet reduce --out report app.cu
    /// ```
    CompilerCrash = "compiler-crash", "lower the optimisation level, or find a version without the fault with `cuvet bisect`";
    /// With `--gpu`: a real GPU leaves other bytes than the SASS level does, for no reason that CUDA allows.
    ///
    /// Either ptxas has scheduled the instructions wrongly, which cuvet's in-order model cannot see, or the model is
    /// wrong. The launch is saved, and the finding gives its path.
    ///
    /// ```sh
    /// cuvet check app.cu --gpu --replay launch.json
    /// ```
    GpuDiffers = "gpu-differs", "report the saved case, since either ptxas's scheduling or cuvet's model is wrong";
    /// A warning: ptxas miscompiles a kernel or crashes on it, and `cuvet cc` has built it in another way.
    ///
    /// The source is not at fault, and the binary is right on every launch that was tried. The warning gives the fault,
    /// the line, the repair, and its cost in instructions and registers. The repair is an opaque barrier at a few PTX
    /// instructions, or else a lower optimisation level.
    ///
    /// ```sh
    /// cuvet cc -arch=sm_90 examples/clamp_compare.cu -o app
    /// ```
    Repaired = "repaired", "keep building with `cuvet cc`, since plain nvcc would bring the fault back; `cuvet bisect` finds a version without it, and `cuvet reduce` writes the bug report";
    /// A note: how much of the program was checked, and why some of it was checked less closely.
    ///
    /// Overflow and faults of the front end show only at the source level, so a launch without it may hide them. For
    /// example, a program that was built outside cuvet has no source level until it is built again:
    ///
    /// ```sh
    /// cuvet build -- make clean all
    /// cuvet check --thorough ./app
    /// ```
    ///
    /// Silencing this rule also accepts the gap that a failed side build leaves.
    Coverage = "coverage", "give cuvet the sources, or use --thorough, where the note says that either is missing";
    /// A note: a result depends on the order in which threads run.
    ///
    /// CUDA allows that, but the result is not reproducible. Those bytes are compared where the two levels take their
    /// atomics in the same order.
    ///
    /// ```cuda
    /// atomicAdd(total, x[i]);  // floats round differently in each order
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// cub::DeviceReduce::Sum(scratch, scratch_bytes, x, total, n);
    /// ```
    Schedule = "schedule", "expect the result to change from one run on a GPU to the next";
    /// A note: a result depends on which multiplies and adds a compiler fuses into an FMA.
    ///
    /// CUDA allows either, so the last bits can change with the compiler. cuvet gives both levels the same choices, and
    /// compares the results.
    ///
    /// ```cuda
    /// float cross = a * d - b * c;  // either product may be fused
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// float cross = fmaf(a, d, -__fmul_rn(b, c));
    /// ```
    Contraction = "contraction", "for one result everywhere, build with -fmad=false (clang: -ffp-contract=off) or call fmaf";
    /// A note: a result depends on how a compiler computes an approximate or inexact function, or on what fast-math
    /// flags allow.
    ///
    /// The last bits can change with the compiler. Such a value is wrong only if it is far outside what those choices
    /// can give.
    ///
    /// ```cuda
    /// out[i] = __sinf(x[i]) * sinf(0.3f);  // the compiler may compute the second itself
    /// ```
    Approximation = "approximation", "compare such results with a tolerance";
    /// A note: the program calls cuBLAS or another of NVIDIA's math libraries, and cuvet's stand-in has done the work.
    ///
    /// [The libraries](../reference/libraries.md) promise no order of summation, so the last digits may differ from a
    /// GPU's.
    ///
    /// ```cuda
    /// cublasSdot(handle, n, x, 1, y, 1, &dot);
    /// assert(dot == recorded);
    /// ```
    ///
    /// Corrected:
    ///
    /// ```cuda
    /// assert(fabsf(dot - recorded) <= 1e-5f * fabsf(recorded));
    /// ```
    LibraryRounding = "library-rounding", "compare such results with a tolerance";
    /// A note: a result depends on something that CUDA leaves open, such as a clock, the bits of a NaN, padding or the
    /// address of a local variable.
    ///
    /// Those bytes are left out of the comparison, so a compiler's fault in them is missed.
    ///
    /// ```cuda
    /// elapsed[blockIdx.x] = clock64() - start;
    /// ```
    Unspecified = "unspecified", "do not rely on those bytes";
}

impl Rule {
    /// An error of the source, as yet without advice.
    pub fn error(self, message: impl Into<String>) -> Finding {
        Finding::error(Stage::Source, self, message)
    }

    /// Puts the advice last among a finding's notes.
    pub fn advise(self, finding: Finding) -> Finding {
        finding.with_note(format!("help: {}", self.advice()))
    }
}
