//! Runs cuvet's instruction set: SIMD lanes, scheduling and device memory.
