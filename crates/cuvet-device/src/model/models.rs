//! One GPU for each architecture. Only the H100's attributes are recorded. The others are the same, but for their
//! product's size and the limits that CUDA documents for their compute capability.

/// How a GPU differs from the H100.
#[derive(Debug)]
pub(super) struct Model {
    pub(super) sm: u32,
    pub(super) name: &'static str,
    pub(super) memory_bytes: u64,
    pub(super) multiprocessors: u32,
    pub(super) threads_per_multiprocessor: u32,
    pub(super) blocks_per_multiprocessor: u32,
    /// The sizes in KiB that a multiprocessor's shared memory can be set to.
    pub(super) shared_configurations: &'static [u32],
    /// The most blocks in a cluster, and the most for a kernel that gives up portability.
    pub(super) cluster_sizes: (u32, u32),
    /// The multiprocessors that clusters of more than two blocks can use. It varies from chip to chip.
    pub(super) cluster_multiprocessors: u32,
    pub(super) attributes: &'static [(&'static str, i32)],
}

const GIB: u64 = 1 << 30;
const NO_CLUSTERS: (u32, u32) = (1, 1);

const H100: Model = Model {
    sm: 90,
    name: "NVIDIA H100 80GB HBM3",
    memory_bytes: 85_017_493_504,
    multiprocessors: 132,
    threads_per_multiprocessor: 2048,
    blocks_per_multiprocessor: 32,
    shared_configurations: &[0, 8, 16, 32, 64, 100, 132, 164, 196, 228],
    cluster_sizes: (8, 16),
    cluster_multiprocessors: 124,
    attributes: &[],
};

const RTX_3090: Model = Model {
    sm: 86,
    name: "NVIDIA GeForce RTX 3090",
    memory_bytes: 24 * GIB,
    multiprocessors: 82,
    threads_per_multiprocessor: 1536,
    blocks_per_multiprocessor: 16,
    shared_configurations: &[0, 8, 16, 32, 64, 100],
    cluster_sizes: NO_CLUSTERS,
    cluster_multiprocessors: 0,
    attributes: &[("SingleToDoublePrecisionPerfRatio", 64), ("EccEnabled", 0)],
};

const B200: Model = Model {
    sm: 100,
    name: "NVIDIA B200",
    memory_bytes: 178 * GIB,
    multiprocessors: 148,
    cluster_multiprocessors: 132,
    ..H100
};

pub(super) const MODELS: [Model; 8] = [
    Model {
        sm: 75,
        name: "Tesla T4",
        memory_bytes: 15 * GIB,
        multiprocessors: 40,
        threads_per_multiprocessor: 1024,
        shared_configurations: &[32, 64],
        attributes: &[
            ("SingleToDoublePrecisionPerfRatio", 32),
            ("ReservedSharedMemoryPerBlock", 0),
            ("MaxPersistingL2CacheSize", 0),
            ("MaxAccessPolicyWindowSize", 0),
        ],
        ..RTX_3090
    },
    Model {
        sm: 80,
        name: "NVIDIA A100-SXM4-80GB",
        multiprocessors: 108,
        shared_configurations: &[0, 8, 16, 32, 64, 100, 132, 164],
        cluster_sizes: NO_CLUSTERS,
        cluster_multiprocessors: 0,
        ..H100
    },
    RTX_3090,
    Model { sm: 89, name: "NVIDIA GeForce RTX 4090", multiprocessors: 128, blocks_per_multiprocessor: 24, ..RTX_3090 },
    H100,
    B200,
    Model {
        sm: 103,
        name: "NVIDIA B300",
        memory_bytes: 268 * GIB,
        attributes: &[("SingleToDoublePrecisionPerfRatio", 64)],
        ..B200
    },
    Model {
        sm: 120,
        name: "NVIDIA GeForce RTX 5090",
        memory_bytes: 32 * GIB,
        multiprocessors: 170,
        blocks_per_multiprocessor: 24,
        cluster_sizes: (8, 8),
        cluster_multiprocessors: 160,
        ..RTX_3090
    },
];
