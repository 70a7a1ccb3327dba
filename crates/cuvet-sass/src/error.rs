//! What can go wrong in reading a binary.

/// A fatbin, cubin or executable that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("damaged fatbin: {0}")]
    Fatbin(String),
    #[error("damaged cubin: {0}")]
    Cubin(String),
    #[error("not a readable 64-bit ELF file: {0}")]
    Elf(String),
    /// Well formed, but beyond what cuvet reads.
    #[error("cuvet does not support {0}")]
    Unsupported(String),
}

impl From<object::read::Error> for ReadError {
    fn from(error: object::read::Error) -> Self {
        Self::Elf(error.to_string())
    }
}
