//! Finds the bytes behind an address.

use cuvet_device::memory::{AllocationView, Storage, View};
use cuvet_ir::Space;

use super::{Env, Spot};

const CACHED: usize = 16;

/// The allocations that one host thread used last.
#[derive(Default)]
pub(crate) struct Regions {
    cached: Vec<AllocationView>,
    next_victim: usize,
    /// How many times kernels had called `free` when these were found.
    frees: u64,
    /// The address that each instruction touched last. Several share an entry.
    last_addresses: [[u64; 32]; 8],
}

/// Bytes that lie within one allocation, or one block's shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) offset: usize,
    /// If set, its pages must be touched before they are accessed.
    pub(crate) paged: Option<&'a AllocationView>,
}

pub(crate) enum Miss {
    OutOfBounds,
    OutOfMemory,
}

impl Target<'_> {
    /// Readies the bytes from `first` to `last`, counted from the target's start.
    #[inline(always)]
    pub(crate) fn touch(&self, first: usize, last: usize, write: bool) {
        if let Some(region) = self.paged {
            region.touch(self.offset + first, self.offset + last, write);
        }
    }
}

impl Regions {
    /// Forgets what may have been freed.
    pub(crate) fn refresh(&mut self, frees: u64) {
        if std::mem::replace(&mut self.frees, frees) != frees {
            self.cached.clear();
        }
    }

    /// How far the instruction at `pc` has moved on since it last ran.
    #[inline(always)]
    pub(crate) fn stride(&mut self, pc: u32, address: u64) -> u64 {
        address.wrapping_sub(std::mem::replace(&mut self.last_addresses.as_flattened_mut()[pc as usize % 256], address))
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, view: View<'_>, address: u64) -> Option<&AllocationView> {
        let cached = self.cached.iter().position(|region| region.range.contains(&address));
        cached.or_else(|| self.fetch(view, address)).map(|index| &self.cached[index])
    }

    #[cold]
    fn fetch(&mut self, view: View<'_>, address: u64) -> Option<usize> {
        let region = view.region(view.find(address)?);
        if self.cached.len() < CACHED {
            self.cached.push(region);
            return Some(self.cached.len() - 1);
        }
        self.next_victim = (self.next_victim + 1) % CACHED;
        self.cached[self.next_victim] = region;
        Some(self.next_victim)
    }

    /// The `length` bytes at `spot`, in global, constant or shared memory.
    #[inline(always)]
    pub(crate) fn locate<'a>(
        &'a mut self,
        env: &Env<'a, '_>,
        spot: Spot,
        length: u64,
        write: bool,
    ) -> Result<Target<'a>, Miss> {
        let address = match spot.space {
            Space::Shared => {
                let offset = env.shared_offset(spot.address, length).ok_or(Miss::OutOfBounds)?;
                return Ok(Target { storage: env.shared, offset, paged: None });
            }
            Space::Global => spot.address,
            Space::Constant if !write => {
                let bank = &env.run.code.program().constant_bank;
                Some(bank.start + spot.address).filter(|start| start + length <= bank.end).ok_or(Miss::OutOfBounds)?
            }
            _ => return Err(Miss::OutOfBounds),
        };
        let region = self.find(env.run.view, address).filter(|region| length <= region.range.end - address);
        let region = region.filter(|region| region.is_writable || !write).ok_or(Miss::OutOfBounds)?;
        let (storage, is_paged) = region.open(write).ok_or(Miss::OutOfMemory)?;
        Ok(Target { storage, offset: (address - region.range.start) as usize, paged: is_paged.then_some(region) })
    }
}
