//! Installs, finds and drives CUDA compilers.
