//! What cuvet and the process that holds the real driver say to each other. Both are the same executable.

use std::io::{self, Read, Write};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The first message.
pub(crate) type Greeting = Result<Identity, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) sm: u32,
}

/// The cubin follows it, and then the bytes of each region.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) kernel: String,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) cluster: Option<[u32; 3]>,
    pub(crate) cooperative: bool,
    pub(crate) dynamic_shared_bytes: u32,
    pub(crate) parameters: Vec<Vec<u8>>,
    pub(crate) stack_bytes: u32,
    /// Present if the kernel uses the heap.
    pub(crate) heap_bytes: Option<u64>,
    /// In order.
    pub(crate) regions: Vec<Range<u64>>,
    /// In order of handle.
    pub(crate) textures: Vec<TextureObject>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The bytes of each region follow it.
    Finished,
    /// The kernel ran and failed, as this clause says.
    Failed(String),
    /// The kernel never ran.
    Refused(String),
}

/// A texture or surface object, in the driver's terms.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TextureObject {
    pub(crate) handle: u64,
    /// A `CUarray_format`, and the number of channels.
    pub(crate) format: [u32; 2],
    pub(crate) storage: Storage,
    pub(crate) levels: Vec<Texels>,
    /// The words of a `CUDA_TEXTURE_DESC`. A surface has none.
    pub(crate) sampling: Option<Vec<u32>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Storage {
    Buffer,
    Pitched,
    Array { size: [u64; 3], flags: u32, is_mipmapped: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Texels {
    pub(crate) address: u64,
    pub(crate) size: [u32; 3],
    pub(crate) pitch: u64,
}

pub(crate) fn send_bytes(mut to: impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(bytes)
}

pub(crate) fn receive_bytes(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
    from.read_exact(&mut bytes).map(|()| bytes)
}

pub(crate) fn send(to: impl Write, message: &impl Serialize) -> io::Result<()> {
    send_bytes(to, &serde_json::to_vec(message)?)
}

pub(crate) fn receive<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    Ok(serde_json::from_slice(&receive_bytes(from)?)?)
}
