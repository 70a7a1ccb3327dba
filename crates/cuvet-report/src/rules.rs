//! Every kind of finding that a run or a build can give. Each one's doc comment is its page in the manual.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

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
    /// from. A GPU faults only if nothing is mapped there, so most overruns silently hit padding or a neighbour.
    ///
    /// ```cuda
    /// out[blockIdx.x * blockDim.x + threadIdx.x] = 0;  // the last block runs past the end
    /// ```
    OutOfBounds = "out-of-bounds", "compare the index with the size, and check that sizes are given in bytes";
    /// An access leaves the `__shared__` variable that its pointer came from, even if it lands in the next one.
    /// The size of an `extern __shared__` array is the launch's third argument.
    ///
    /// ```cuda
    /// __shared__ float tile[128];
    /// tile[threadIdx.x + 1] = 0;  // with 128 threads
    /// ```
    SharedOutOfBounds = "shared-out-of-bounds", "size the array for the block, halo included; dynamic shared memory is given in bytes";
    /// An access leaves a thread's own array, even if it lands in another variable of the same frame.
    ///
    /// ```cuda
    /// int digits[10];
    /// for (; v; v /= base) digits[count++] = v % base;  // base 2 needs 32
    /// ```
    LocalOutOfBounds = "local-out-of-bounds", "bound the index, or make the array larger";
    /// Memory is used after it was freed. cuvet never hands out an address twice, so this shows even where a GPU
    /// would have given the address to a new allocation. It also covers a pointer that a function returns to one of its
    /// own variables, and a host buffer that dies while a graph or a batched copy still needs it. Memory that
    /// `cuMemUnmap` has unmapped counts as freed, and so does another process's that has been closed or freed there.
    UseAfterFree = "use-after-free", "free the memory after its last use, and renew every copy of the pointer when it is reallocated";
    /// An access of N bytes has an address that is no multiple of N. It is reported even where ptxas narrows the access
    /// so that it passes. A `char` array that is cast to a wider type is aligned only by chance, and is reported if ptxas
    /// puts it where the access fails: declare it with `alignas`.
    ///
    /// ```cuda
    /// float4 v = *(float4 *)(data + 1);
    /// ```
    Misaligned = "misaligned", "align the pointer, or use a narrower type";
    /// A type that a kernel takes, is pointed to, or has as a variable is laid out in one way for the host and in
    /// another for the device, and the kernel touches a member that has moved. If both sides have the same members and
    /// another compiler agrees with the host, the finding is against the front end.
    ///
    /// ```cuda
    /// struct Grid {
    /// #ifndef __CUDA_ARCH__
    ///   std::string name;
    /// #endif
    ///   int width;
    /// };
    /// ```
    LayoutMismatch = "layout-mismatch", "keep `__CUDA_ARCH__` out of the type's definition, and pack it alike on both sides";
    /// Two of a program's files give one kernel different bodies, or one struct different layouts. C++ forbids that,
    /// and no compiler has to say so: the linker may keep either body, and each file reads the struct in its own way.
    /// The usual cause is a macro that the files set differently, or one that only nvcc sets.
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
    DefinitionsDiffer = "definitions-differ", "give every file the same definition, or put each in an anonymous namespace";
    /// A call frees what was never allocated, was allocated in another way, or is free already.
    InvalidFree = "invalid-free", "free each allocation once, by its first address and with the call that matches its allocation";
    /// The source and the destination of a copy share a byte. A GPU copies the parts in no set order, so some of them are
    /// overwritten before they are read. Rows that only interleave are no error, and a copy onto itself is a note.
    ///
    /// ```cuda
    /// cudaMemcpy(window + 1, window, bytes, cudaMemcpyDeviceToDevice);
    /// ```
    OverlappingCopy = "overlapping-copy", "copy through a second buffer";
    /// Host code reads or writes memory that only the device can reach.
    DevicePointerOnHost = "device-pointer-on-host", "copy the data with cudaMemcpy, or allocate it with cudaMallocManaged";
    /// A kernel follows a pointer to the host's ordinary memory, such as that of `malloc`, a `std::vector` or the
    /// stack.
    HostPointerToKernel = "host-pointer-to-kernel", "copy the data to the device, or allocate it with cudaMallocManaged or cudaMallocHost";
    /// A kernel follows a pointer to the memory of another GPU, to which its own has no access. Peer access goes one way,
    /// and does not cover the memory of `cudaMallocAsync`, whose pool has its own list. Copies need no peer access.
    ///
    /// ```cuda
    /// cudaSetDevice(1);
    /// cudaMalloc(&theirs, bytes);
    /// cudaSetDevice(0);
    /// use<<<grid, block>>>(theirs);  // no cudaDeviceEnablePeerAccess(1, 0) before
    /// ```
    PeerAccess = "peer-access", "launch on the GPU that holds the memory, copy the data over, or enable access to it";
    /// A kernel, a copy or a memset uses memory that `cuMemMap` has mapped, and `cuMemSetAccess` has not allowed that. A
    /// new mapping allows nothing, even where an earlier one at its address did, and each GPU needs an entry of its own.
    ///
    /// ```cuda
    /// cuMemMap(base + size, more, 0, handle, 0);
    /// fill<<<grid, block>>>((int *)base);  // no cuMemSetAccess for the new part
    /// ```
    MemoryProtection = "memory-protection", "after each cuMemMap, call cuMemSetAccess for every GPU that uses the range, with CU_MEM_ACCESS_FLAGS_PROT_READWRITE if it writes";
    /// A kernel passes a pointer to its local memory, shared memory or parameters to a child launch.
    /// The child has memory of its own at that address.
    LocalPointerToChild = "local-pointer-to-child", "put the data in global memory, such as a __device__ variable or memory from cudaMalloc";
    /// A note: memory is still allocated when the program ends. It is left out if the program or a launch has failed.
    Leak = "leak", "free it, if the program is to run for long";
    /// A value from global memory that nothing wrote decides a branch, makes an address, or goes into arithmetic whose
    /// result is stored to global memory or printed. Copying such a value is no error, since padding is copied all the
    /// time. Whatever the host stores to managed or pinned memory counts as written. It is a warning if a copy to the host
    /// takes [results that nothing wrote](../sanitizers.md#results-that-nothing-wrote).
    UninitializedGlobal = "uninitialized-global", "cudaMalloc does not clear memory: fill it first, for instance with cudaMemset";
    /// As `uninitialized-global`, for shared memory, which holds what the last block left there.
    UninitializedShared = "uninitialized-shared", "write every element that is read, then call __syncthreads()";
    /// As `uninitialized-global`, for a thread's own variables and arrays.
    UninitializedLocal = "uninitialized-local", "give the variable a value on every path";
    /// A data race: two threads touch the same shared memory, one of them writes, and nothing orders them: no
    /// `__syncthreads()`, `__syncwarp()`, or flag with fences. Threads of one warp race too, and so does `volatile` data.
    /// A flag that is only polled does not, nor do writes of the same value.
    ///
    /// ```cuda
    /// tile[t] = in[t];
    /// out[t] = tile[127 - t];  // no __syncthreads() between
    /// ```
    ///
    /// An asynchronous copy (`cp.async`, `__pipeline_memcpy_async`) races with every thread until the one that started it
    /// has waited for it, and with the others until a barrier follows that wait. An mbarrier races with its own
    /// initialization unless a barrier comes between.
    ///
    /// It is a warning if only a shuffle or a vote comes between the two. Those order no memory, though GPUs usually
    /// give the intended result.
    SharedRace = "shared-race", "put __syncthreads() between the two or, within a warp, __syncwarp(); or use atomics";
    /// As `shared-race`, for global memory and between blocks too.
    ///
    /// ```cuda
    /// *total += value;  // in every thread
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
    /// A test of a word followed by an update of it is reported where the result depends on the order, as in
    /// `if (*taken < limit) atomicAdd(taken, 1)`.
    GlobalRace = "global-race", "use atomics, or order the two with a barrier, or with __threadfence() and a flag; blocks meet only between launches";
    /// A block touches the distributed shared memory of another in its cluster that may have exited. A GPU then fails
    /// with `cudaErrorLaunchFailure`. It is a warning if the other block may not have started.
    ///
    /// ```cuda
    /// cluster.sync();
    /// out[t] = cluster.map_shared_rank(table, 0)[t];  // no cluster.sync() after
    /// ```
    ClusterSharedLifetime = "cluster-shared-lifetime", "call cluster.sync() after the last access, so that the owner waits for it";
    /// A `wgmma` or a bulk copy (TMA) reads shared memory that threads have written, and no `fence.proxy.async` lies
    /// between the two. They go through another path to memory, which barriers alone do not order.
    ///
    /// ```cuda
    /// tile[t] = x;
    /// __syncthreads();                                // no fence.proxy.async before or after it
    /// if (t == 0) store_tile(&map, tile);
    /// ```
    ///
    /// A tensor map that the kernel has changed needs `fence.proxy.tensormap` in the same way.
    ///
    /// It is a warning if the copy overwrites the memory, or reads it from global memory: `cuda::memcpy_async` does
    /// both with no fence.
    ProxyFence = "proxy-fence", "call fence.proxy.async in each writing thread, after its writes and before the barrier";
    /// A thread uses the accumulators of a `wgmma` before a `wgmma.wait_group` has covered it. PTX leaves their values
    /// undefined. ptxas often adds the wait itself, and then runs every `wgmma` of the kernel one at a time.
    ///
    /// ```cuda
    /// wgmma(d, a, b);
    /// wgmma_commit_group();
    /// out[t] = d[0];                                  // no wgmma.wait_group before
    /// ```
    WgmmaWait = "wgmma-wait", "call wgmma.commit_group, and then wgmma.wait_group with a count that leaves this group out";
    /// The warps of a block ask with `setmaxnreg.inc` for more registers than the others give back. A block has only
    /// those that it was launched with: the kernel's count for each of its threads. A GPU hangs.
    ///
    /// ```cuda
    /// // 384 threads with 168 registers each; 40 + 240 + 240 is more than 3 * 168
    /// if (is_producer) setmaxnreg_dec<40>(); else setmaxnreg_inc<240>();
    /// ```
    RegisterPool = "register-pool", "lower the counts until their sum over the warpgroups is at most the block's own";
    /// A bulk or tensor copy (TMA) breaks one of the hardware's rules. Its size must be a multiple of 16 bytes, and so
    /// must the distance of its first coordinate from the start of a row. A store has no negative coordinate. The
    /// instruction must have the dimensions and the mode of its tensor map. For most of these a GPU reports
    /// `cudaErrorIllegalInstruction`.
    ///
    /// ```cuda
    /// load_tile(tile, &map_of_floats, /* x = */ 1, y, &barrier);  // 4 bytes into the row
    /// ```
    InvalidBulkCopy = "invalid-bulk-copy", "hold the copy's size and coordinates against its tensor map";
    /// Two operations in different streams touch the same memory, one of them writes, and no event or wait orders
    /// them. The same goes for the host and work that it has not waited for, in managed or pinned memory; for
    /// `cudaMallocAsync` memory and its allocation or free; and for a programmatic dependent launch that touches what the
    /// kernel before it uses, before it calls `cudaGridDependencySynchronize()`. The streams may be those of different
    /// GPUs, each of which has a default stream of its own, or of processes that share the memory.
    ///
    /// ```cuda
    /// cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice);  // may return before the data has arrived
    /// use<<<grid, block, 0, non_blocking_stream>>>(data);
    /// ```
    StreamRace = "stream-race", "order the two with cudaStreamWaitEvent, or wait with cudaStreamSynchronize";
    /// Threads of a block meet at different `__syncthreads()` calls, or some skip one and carry on. Threads that
    /// return early are no error.
    ///
    /// ```cuda
    /// if (t < active) { tile[t] = v; __syncthreads(); }
    /// ```
    DivergentBarrier = "divergent-barrier", "move the barrier out of the branch, so that every thread reaches it";
    /// A lane calls a `_sync` function whose mask leaves it out, a lane in the mask never calls it, or a shuffle
    /// reads a lane that takes no part and the value is used.
    WarpMask = "warp-mask", "name exactly the lanes that make the call, and read only from those";
    /// No thread can ever go on. The finding shows where each waits. Only as many blocks run at once as the GPU has
    /// threads, registers and shared memory for, so blocks that wait for the rest of a larger grid never end. The finding
    /// then says how many fit, and what limits them. A stream that waits with `cuStreamWaitValue32` for a value that
    /// nothing is left to write is a deadlock too.
    Deadlock = "deadlock", "make sure that what each thread waits for can happen while it waits";
    /// An integer is divided by zero. A GPU does not trap, and a compiler may drop the code.
    DivisionByZero = "division-by-zero", "test the divisor first";
    /// Signed arithmetic overflows, which lets the optimiser do anything. This needs clang to read the file.
    SignedOverflow = "signed-overflow", "use a wider or an unsigned type";
    /// A warning: a 32-bit product wraps around on its way into an address, and its true value is an offset in an
    /// allocation of over 4 GiB. Unsigned arithmetic may wrap, so nothing faults, and the kernel uses the wrong element.
    ///
    /// ```cuda
    /// unsigned char *cells = table + row * width;  // with an unsigned row
    /// ```
    IndexWrap = "index-wrap", "widen a factor before the product, as in (size_t)row * width";
    /// A shift's count is negative, or not less than the width of its type. This needs clang to read the file.
    ///
    /// ```cuda
    /// unsigned below = (1u << lanes) - 1;  // with 32 lanes
    /// ```
    ShiftRange = "shift-range", "treat that count as a case of its own, or shift a wider type";
    /// A function that returns a value runs off its end. This needs clang to read the file.
    MissingReturn = "missing-return", "return a value on every path";
    /// The condition of a `__builtin_assume` is false, or a `__builtin_unreachable()` is reached. This needs clang to
    /// read the file.
    FalseAssumption = "false-assumption", "correct the assumption, or remove it";
    /// A float is converted to an integer type that cannot hold it, and clang's optimiser changes the result. nvcc
    /// clamps such a value, so this is reported only for clang.
    ConversionRange = "conversion-range", "clamp the value first, or convert with __float2int_rz and its kin";
    /// Memory that a kernel writes is reached both through a `__restrict__` parameter and through another one. Or a
    /// kernel reads with `__ldg` (`ld.global.nc`) what it has written, and may get the old value even after a barrier.
    /// Other `__restrict__` pointers are reported only if optimisation changes the result.
    RestrictAliasing = "restrict-aliasing", "pass separate buffers, or remove __restrict__";
    /// Memory is accessed as two unrelated types, and the optimiser's assumption that this cannot happen changes the
    /// result. Casts that change nothing are not reported.
    StrictAliasing = "strict-aliasing", "convert with memcpy or __float_as_uint and its kin, or build with -fno-strict-aliasing";
    /// Inline assembly breaks its contract with the compiler. It reads an `=` operand or writes it only sometimes;
    /// it touches memory that the code around it touches too, with no `"memory"` clobber; or it takes the carry flag
    /// from another `asm` statement.
    AsmConstraint = "asm-constraint", "use \"+\" for an operand that is read or kept, declare \"memory\", and keep a carry chain in one statement";
    /// An `assert` in device code fails.
    DeviceAssert = "device-assert", "find out why the condition is false for this thread";
    /// A kernel calls `__trap()`, or does something else that stops a GPU, such as a call through a bad pointer.
    Trap = "trap", "find out why this thread gets here";
    /// A thread's calls go deeper than its stack.
    StackOverflow = "stack-overflow", "recurse less deeply, or raise the limit with cudaDeviceSetLimit(cudaLimitStackSize, ...)";
    /// A call to the runtime or the driver fails. It is an error if work is lost by that, as with a copy, a memset or a
    /// broken capture, or if the call uses something outside its context or after its module is unloaded. Otherwise it is
    /// a warning. It is a note if the program [recovers](../runtime.md#failed-calls).
    ApiError = "api-error", "check what each call returns";
    /// A kernel never runs: the binary has no code for this GPU, the launch passes a limit, or an argument is bad.
    /// Its stage is `launch`. It is a note if the program [recovers](../runtime.md#failed-calls).
    LaunchFailure = "launch-failure", "call cudaGetLastError() after each launch, and check what it returns";
    /// The program exits with a status other than 0, or is killed by a signal. It is an error if every level agrees and
    /// nothing else explains it, and otherwise a note.
    ProgramFailure = "program-failure", "look at the program's own output and logic";
    /// A compiler changes what the program does. The stage is `front-end` if the PTX departs from the source, and
    /// `ptxas` if the SASS departs from the PTX. The finding shows the first wrong value.
    WrongCode = "wrong-code", "build with `cuvet cc`, or find a compiler version without the fault with `cuvet bisect`";
    /// The SASS uses the result of a variable-latency instruction, such as a load, or overwrites one of its registers,
    /// without waiting on its scoreboard. The stage is `ptxas`. A GPU then gives a result that depends on timing, and may
    /// often be right. The finding names both instructions and the register; see [scoreboards](../verdicts.md#scoreboards).
    MissingWait = "missing-wait", "build with `cuvet cc`, or find a compiler version without the fault with `cuvet bisect`";
    /// The front end writes PTX that ptxas rejects, for source that it has accepted.
    InvalidPtx = "invalid-ptx", "find a compiler version without the fault with `cuvet bisect`";
    /// A compiler dies, or reports an internal error.
    CompilerCrash = "compiler-crash", "lower the optimisation level, or find a version without the fault with `cuvet bisect`";
    /// With `--gpu`: a real GPU leaves other bytes than the SASS level does, for no reason that CUDA allows.
    GpuDiffers = "gpu-differs", "report the saved case, since either ptxas's scheduling or cuvet's model is wrong";
    /// A warning: ptxas miscompiles a kernel or crashes on it, and `cuvet cc` has built it in another way.
    ///
    /// The source is not at fault, and the binary is right on every launch that was tried. The warning gives the fault, the
    /// line, the repair, and its cost in instructions and registers. The repair is an opaque barrier at a few PTX
    /// instructions, or else a lower optimisation level.
    Repaired = "repaired", "keep building with `cuvet cc`, since plain nvcc would bring the fault back; `cuvet bisect` finds a version without it, and `cuvet reduce` writes the bug report";
    /// A note: how much of the program was checked, and why some of it was checked less closely. Silencing this rule
    /// also accepts the gap that a failed side build leaves.
    Coverage = "coverage", "give cuvet the sources, or use --thorough, where the note says that either is missing";
    /// A note: a result depends on the order in which threads run, as a float `atomicAdd` does. Those bytes are
    /// compared where the two levels take their atomics in the same order.
    Schedule = "schedule", "expect the result to change from one run on a GPU to the next";
    /// A note: a result depends on which multiplies and adds a compiler fuses into an FMA. cuvet gives both levels
    /// the same choices, and compares the results.
    Contraction = "contraction", "for one result everywhere, build with -fmad=false (clang: -ffp-contract=off) or call fmaf";
    /// A note: a result depends on how a compiler computes an approximate or inexact function, or on what fast-math
    /// flags allow. Such a value is wrong only if it is far outside what those choices can give.
    Approximation = "approximation", "compare such results with a tolerance";
    /// A note: the program calls cuBLAS or another of NVIDIA's [math libraries](../libraries.md), and cuvet's stand-in has
    /// done the work. The libraries promise no order of summation, so the last digits may differ from a GPU's.
    LibraryRounding = "library-rounding", "compare such results with a tolerance";
    /// A note: a result depends on something else that CUDA leaves open, such as a clock, the bits of a NaN, padding or
    /// the address of a local variable. Those bytes are left out of the comparison.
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

/// The rule of a finding. Lint rules and clang-tidy's checks are an open set, and so go by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RuleId {
    Known(Rule),
    Lint(String),
}

impl RuleId {
    pub fn named(name: &str) -> Self {
        Rule::ALL.iter().find(|rule| rule.name() == name).map_or_else(|| Self::Lint(name.into()), |&rule| rule.into())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Known(rule) => rule.name(),
            Self::Lint(name) => name,
        }
    }

    pub fn is_among(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| self == rule)
    }
}

impl From<Rule> for RuleId {
    fn from(rule: Rule) -> Self {
        Self::Known(rule)
    }
}

impl PartialEq<Rule> for RuleId {
    fn eq(&self, rule: &Rule) -> bool {
        *self == Self::Known(*rule)
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for RuleId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RuleId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| Self::named(&name))
    }
}
