//! Where the PTX behind a cubin that was compiled at run time is kept. The watcher writes it, and the host reads it.

/// The environment variable that names the folder.
pub(crate) const FOLDER_VARIABLE: &str = "CUVET_ORIGINS";
/// A compiler that is given a file of this name is recorded as unfinished, and does not run.
#[allow(unreachable_pub, reason = "the host exports it")]
pub const DRY_RUN_VARIABLE: &str = "CUVET_DRY_RUN";
/// It stands between the modules of a link.
pub(crate) const SEPARATOR: u8 = 0;

/// The size of a cubin, which ends with its two tables of headers, from its first 64 bytes.
pub(crate) fn cubin_size(header: &[u8; 64]) -> u64 {
    let field = |at: usize, bytes: usize| {
        header[at..at + bytes].iter().rev().fold(0, |above, &byte| above << 8 | u64::from(byte))
    };
    let end = |start: usize, entry: usize| field(start, 8).saturating_add(field(entry, 2) * field(entry + 2, 2));
    end(32, 54).max(end(40, 58))
}

/// It follows from the content alone, so it holds for a cubin that the program has cached. The first number is the
/// format's version.
pub(crate) fn file_name(cubin: &[u8]) -> Option<String> {
    const FNV_BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
    const FNV_PRIME: u128 = 1 << 88 | 0x13b;
    let bytes = cubin.get(..usize::try_from(cubin_size(cubin.first_chunk()?)).ok()?)?;
    let hash = bytes.iter().fold(FNV_BASIS, |hash, &byte| (hash ^ u128::from(byte)).wrapping_mul(FNV_PRIME));
    Some(format!("1-{hash:032x}.ptx"))
}

/// Whether an input of a link is `libcudadevrt.a`. It has no PTX, and cuvet answers the calls into it.
pub(crate) fn is_device_runtime(input: &[u8]) -> bool {
    const MEMBER: &[u8] = b"cuda_device_runtime";
    input.starts_with(b"!<arch>") && input.windows(MEMBER.len()).any(|window| window == MEMBER)
}
