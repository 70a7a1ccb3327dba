//! What cuvet and the process that holds the real driver say to each other. Both are the same executable.

use std::io::{self, Read, Write};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The first message.
pub(super) type Greeting = Result<Identity, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) sm: u32,
}

/// The cubin follows it, and then the bytes of each region.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) kernel: String,
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) cluster: Option<[u32; 3]>,
    pub(super) cooperative: bool,
    pub(super) dynamic_shared_bytes: u32,
    pub(super) parameters: Vec<Vec<u8>>,
    pub(super) stack_bytes: u32,
    /// Present if the kernel uses the heap.
    pub(super) heap_bytes: Option<u64>,
    /// In order.
    pub(super) regions: Vec<Range<u64>>,
    /// In order of handle.
    pub(super) textures: Vec<TextureObject>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    /// The bytes of each region follow it.
    Finished,
    /// The kernel ran and failed, as this clause says.
    Failed(String),
    /// The kernel never ran.
    Refused(String),
}

/// A texture or surface object, in the driver's terms.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TextureObject {
    pub(super) handle: u64,
    /// A `CUarray_format`, and the number of channels.
    pub(super) format: [u32; 2],
    pub(super) storage: Storage,
    pub(super) levels: Vec<Texels>,
    /// The words of a `CUDA_TEXTURE_DESC`. A surface has none.
    pub(super) sampling: Option<Vec<u32>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Storage {
    Buffer,
    Pitched,
    Array { size: [u64; 3], flags: u32, is_mipmapped: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Texels {
    pub(super) address: u64,
    pub(super) size: [u32; 3],
    pub(super) pitch: u64,
}

pub(super) fn send_bytes(mut to: impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(bytes)
}

pub(super) fn receive_bytes(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
    from.read_exact(&mut bytes).map(|()| bytes)
}

pub(super) fn send(to: impl Write, message: &impl Serialize) -> io::Result<()> {
    send_bytes(to, &serde_json::to_vec(message)?)
}

pub(super) fn receive<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    Ok(serde_json::from_slice(&receive_bytes(from)?)?)
}
