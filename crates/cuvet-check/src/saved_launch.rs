//! One launch with all its input, which can be stored and run again with no program.

use std::hash::BuildHasher;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cuvet_device::memory::{Kind, Memory, View};
use cuvet_device::{Launch, Module};
use cuvet_ir::Dim3;
use cuvet_toolchain::{Home, IoContext, write_private, write_whole};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
/// A stored launch may ask for no more memory than an H100 has.
const MAX_BYTES: u64 = 80 << 30;
const LARGEST_FILE: u64 = 4 << 30;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SavedLaunch {
    /// The mangled name.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    pub dynamic_shared_bytes: u32,
    #[serde(with = "as_hex")]
    pub parameters: Vec<u8>,
    /// At the addresses that the parameters and the data hold.
    pub allocations: Vec<Allocation>,
    /// Those that differ from their initial values.
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Allocation {
    pub address: u64,
    pub size: u64,
    /// Every other byte is zero.
    pub data: Vec<Piece>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub data: Vec<Piece>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub offset: u64,
    #[serde(with = "as_hex")]
    pub bytes: Vec<u8>,
}

mod as_hex {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        hex::decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    saved_launch: T,
}

#[derive(Debug, thiserror::Error)]
#[error("the saved launch cannot be used: {0}")]
pub struct SavedLaunchError(pub(crate) String);

fn refuse(why: impl ToString) -> SavedLaunchError {
    SavedLaunchError(why.to_string())
}

pub fn dim([x, y, z]: [u32; 3]) -> Dim3 {
    Dim3::new(x, y, z)
}

impl SavedLaunchError {
    pub fn no_such_kernel(kernel: &str) -> Self {
        refuse(format!("the code has no kernel `{kernel}`"))
    }
}

impl SavedLaunch {
    pub fn read(path: &Path) -> Result<Self, SavedLaunchError> {
        let at = |error: &dyn std::fmt::Display| refuse(format!("{}: {error}", path.display()));
        let text = &cuvet_report::read_text_up_to(path, LARGEST_FILE).map_err(|error| at(&error))?;
        match serde_json::from_str::<Stored<()>>(text).map_err(|error| at(&error))?.format {
            FORMAT => serde_json::from_str(text).map_err(|error| at(&error)),
            other => Err(at(&format!("it has format {other}, and this cuvet reads format {FORMAT}"))),
        }
    }

    pub fn write(&self, path: &Path) -> cuvet_toolchain::Result<()> {
        write_whole(path, self.to_json().cannot("write", path)?)
    }

    /// For the launches that cuvet saves unasked, which hold the program's data.
    pub fn write_private(&self, path: &Path) -> cuvet_toolchain::Result<()> {
        write_private(path, self.to_json().cannot("write", path)?)
    }

    fn to_json(&self) -> io::Result<Vec<u8>> {
        Ok(serde_json::to_vec_pretty(&Stored { format: FORMAT, saved_launch: self })?)
    }

    /// Stores it among cuvet's own files, under a name that follows from its content.
    pub fn keep(&self, home: &Home) -> cuvet_toolchain::Result<PathBuf> {
        let path = home.folder("launches")?.join(format!("{:016x}.json", rustc_hash::FxBuildHasher.hash_one(self)));
        self.write_private(&path)?;
        Ok(path)
    }

    /// A launch as `view` has its memory, with the allocations at `touched` and those that its parameters point to.
    pub(crate) fn capture(launch: &Launch, view: View, touched: impl Iterator<Item = u64>) -> Self {
        let pointers = launch.parameters.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let mut found: Vec<_> = touched.chain(pointers).filter_map(|address| view.find(address)).collect();
        found.sort_by_key(|allocation| allocation.address());
        found.dedup_by_key(|allocation| allocation.address());
        let contents = |address: u64, size: u64| {
            let mut bytes = vec![0; size as usize];
            view.read(address, &mut bytes);
            bytes
        };
        let module = &launch.module;
        let is_own = |allocation: &&Arc<cuvet_device::memory::Allocation>| {
            !allocation.kind().is_internal()
                && Some(allocation.address()) != module.constant_bank()
                && !module.variable_addresses().contains(&allocation.address())
        };
        let own: Vec<_> = found.iter().filter(is_own).collect();
        // A pointer may run from one mapping into the next, so those are saved as one.
        let runs = own.chunk_by(|a, b| a.range().end == b.address() && a.bounds() == b.bounds());
        let allocations = runs.map(|run| {
            let bytes = run.iter().map(|part| contents(part.address(), part.size())).collect::<Vec<_>>().concat();
            Allocation { address: run[0].address(), size: bytes.len() as u64, data: non_zero_pieces(&bytes) }
        });
        let variables =
            module.cubin().variables().iter().zip(module.variable_addresses()).filter_map(|(variable, &address)| {
                let bytes = contents(address, variable.size);
                (bytes != initial_bytes(module, variable))
                    .then(|| Variable { name: variable.name.clone(), data: vec![Piece { offset: 0, bytes }] })
            });
        let array = |Dim3 { x, y, z }| [x, y, z];
        SavedLaunch {
            kernel: launch.kernel.to_string(),
            grid: array(launch.grid),
            block: array(launch.block),
            cluster: launch.cluster.map(array),
            cooperative: launch.cooperative,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            parameters: launch.parameters.clone(),
            allocations: allocations.collect(),
            variables: variables.collect(),
        }
    }

    /// Puts its input in `memory`, where `module` has been loaded.
    pub(crate) fn stage(&self, module: &Arc<Module>, memory: &Arc<Memory>) -> Result<Staged, SavedLaunchError> {
        let launch = Launch::new(module.clone(), &self.kernel, memory.clone());
        let launch = launch.ok_or_else(|| SavedLaunchError::no_such_kernel(&self.kernel))?;
        if launch.parameters.len() != self.parameters.len() {
            return Err(refuse(format!(
                "the kernel takes {} bytes of parameters, not {}",
                launch.parameters.len(),
                self.parameters.len()
            )));
        }
        let (grid, block, cluster) = (dim(self.grid), dim(self.block), self.cluster.map(dim).or(launch.cluster));
        let (cooperative, dynamic_shared_bytes, parameters) =
            (self.cooperative, self.dynamic_shared_bytes, self.parameters.clone());
        let launch = Launch { grid, block, cluster, cooperative, dynamic_shared_bytes, parameters, ..launch };
        let mut staged = Staged { launch, allocations: Vec::new() };
        let fill = |start: u64, size: u64, data: &[Piece]| {
            data.iter().try_for_each(|piece| match piece.offset.checked_add(piece.bytes.len() as u64) {
                Some(end) if end <= size => memory.write(start + piece.offset, &piece.bytes).map_err(refuse),
                _ => Err(refuse("some of its data lies outside what it belongs to")),
            })
        };
        for allocation in &self.allocations {
            staged.allocate(allocation.address, allocation.size)?;
            fill(allocation.address, allocation.size, &allocation.data)?;
        }
        for (variable, &address) in
            module.cubin().variables().iter().zip(module.variable_addresses()).filter(|(variable, _)| variable.size > 0)
        {
            memory.write(address, &initial_bytes(module, variable)).map_err(refuse)?;
            self.variables
                .iter()
                .filter(|own| own.name == variable.name)
                .try_for_each(|own| fill(address, variable.size, &own.data))?;
        }
        Ok(staged)
    }
}

fn initial_bytes(module: &Module, variable: &cuvet_sass::Variable) -> Vec<u8> {
    let mut bytes = module.cubin().initial_value(variable, |index| module.variable_addresses()[index]);
    bytes.resize(variable.size as usize, 0);
    bytes
}

fn non_zero_pieces(bytes: &[u8]) -> Vec<Piece> {
    const GRAIN: usize = 64;
    let mut pieces = Vec::new();
    for (chunk, offset) in
        bytes.chunks(GRAIN).zip((0..).step_by(GRAIN)).filter(|(chunk, _)| chunk.iter().any(|&byte| byte != 0))
    {
        append(&mut pieces, offset, chunk);
    }
    pieces
}

/// Pieces must come in order.
pub fn append(pieces: &mut Vec<Piece>, offset: u64, bytes: &[u8]) {
    match pieces.last_mut() {
        Some(last) if last.offset + last.bytes.len() as u64 == offset => last.bytes.extend(bytes),
        _ => pieces.push(Piece { offset, bytes: bytes.into() }),
    }
}

/// A launch whose memory lasts as long as this does.
pub struct Staged {
    pub launch: Launch,
    pub(crate) allocations: Vec<u64>,
}

impl Staged {
    pub fn allocate(&mut self, address: u64, size: u64) -> Result<(), SavedLaunchError> {
        let offset = (address % 4096) as usize;
        let length = Some(size)
            .filter(|&size| size <= MAX_BYTES)
            .ok_or_else(|| refuse("an allocation is larger than a GPU's memory"))?;
        let mapping = memmap2::MmapOptions::new()
            .len(offset + length as usize + 1)
            .no_reserve_swap()
            .map_anon()
            .map_err(refuse)?;
        // This kind counts as written throughout.
        self.launch.memory.adopt(address, size, Kind::Variable, mapping.into(), offset).map_err(refuse)?;
        self.allocations.push(address);
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.allocations.iter().for_each(|&address| _ = self.launch.memory.free(address));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_launch_comes_back_whole_and_a_later_format_is_refused() {
        let allocation =
            Allocation { address: 1 << 45, size: 200, data: non_zero_pieces(&[[0; 64], [7; 64], [8; 64]].concat()) };
        assert_eq!((allocation.data.len(), allocation.data[0].offset), (1, 64));
        let saved_launch = SavedLaunch {
            kernel: "k".into(),
            parameters: vec![1, 0xff],
            allocations: vec![allocation],
            ..SavedLaunch::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("launch.json");
        saved_launch.write(&path).unwrap();
        assert_eq!(SavedLaunch::read(&path).unwrap(), saved_launch);
        std::fs::write(&path, r#"{"format": 2}"#).unwrap();
        assert!(SavedLaunch::read(&path).unwrap_err().to_string().contains("format 2"));
    }
}
