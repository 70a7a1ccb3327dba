//! The CUDA runtime, served to a guest process.
