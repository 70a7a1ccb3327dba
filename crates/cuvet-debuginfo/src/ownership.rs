//! Whether code is the user's own or a library's.

use std::path::Path;

/// Whether a source file is neither a toolkit's, a compiler's, the system's, a fetched crate's nor Kokkos's.
pub fn is_users(file: &Path) -> bool {
    const FOREIGN: [&str; 8] = [
        "/.cargo/registry/",
        "/rustc/",
        ".cudafe1.",
        "/usr/include/",
        "/include/c++/",
        "/lib/gcc/",
        "/lib/clang/",
        "/targets/x86_64-linux/include/",
    ];
    let text = file.to_string_lossy();
    let in_toolkit = || file.ancestors().skip(1).any(|directory| directory.join("cuda_runtime_api.h").is_file());
    !FOREIGN.iter().any(|part| text.contains(part)) && !text.ends_with(".stub.c") && !is_kokkos(file) && !in_toolkit()
}

/// Projects often keep Kokkos among their own sources, so only its files' names tell it apart.
pub fn is_kokkos(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"Kokkos_"))
}
