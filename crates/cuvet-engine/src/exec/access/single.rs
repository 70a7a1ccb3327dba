//! One lane's access, with every check.

use cuvet_device::memory::Strong;
use cuvet_ir::Space;

use super::{Done, Regions, Spot, StepContext, Words, extend};
use crate::bytes::{Quad, RawAccess};
use crate::exec::{Env, Trap, fault};
use crate::state::{Miss, Target};
use crate::{AccessKind, FaultKind};

#[inline(always)]
pub(super) fn check_alignment(lane: usize, spot: Spot, bytes: u8, access: AccessKind) -> Done {
    if spot.address & (u64::from(bytes) - 1) == 0 {
        return Ok(());
    }
    Err(fault(lane, FaultKind::Misaligned { access, space: spot.space, address: spot.address, bytes }))
}

/// The bytes of one access outside local memory, ready to be used.
#[inline(always)]
pub(super) fn reach<'a>(
    regions: &'a mut Regions,
    env: &Env<'a, '_>,
    lane: usize,
    spot: Spot,
    bytes: u8,
    access: AccessKind,
) -> Done<Target<'a>> {
    let (write, Spot { space, address }) = (access != AccessKind::Load, spot);
    match regions.locate(env, spot, bytes.into(), write) {
        Ok(target) => {
            target.touch(0, usize::from(bytes) - 1, write);
            Ok(target)
        }
        Err(Miss::OutOfMemory) => Err(Box::new(Trap::OutOfMemory)),
        Err(_) if write && !matches!(space, Space::Global | Space::Shared) => {
            Err(fault(lane, FaultKind::WrongSpace { access, space }))
        }
        Err(_) => Err(fault(lane, FaultKind::OutOfBounds { access, space, address, bytes })),
    }
}

/// Zero past the end.
#[inline(always)]
pub(in crate::exec) fn first_word(bytes: &[u8]) -> u32 {
    match bytes.first_chunk() {
        Some(&whole) => u32::from_le_bytes(whole),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)),
    }
}

#[inline(always)]
fn read_padded(data: &[u8], address: u64, bytes: u8) -> Words {
    let mut words = Words::default();
    for (index, word) in words.iter_mut().enumerate().take(usize::from(bytes).div_ceil(4)) {
        *word = first_word(data.get(address as usize + 4 * index..).unwrap_or_default());
    }
    words
}

impl StepContext<'_, '_> {
    #[inline]
    pub(super) fn read(
        &mut self,
        lane: usize,
        spot: Spot,
        (bytes, signed): (u8, bool),
        strong: Option<Strong>,
    ) -> Done<Words> {
        if spot.space != Space::Local {
            check_alignment(lane, spot, bytes, AccessKind::Load)?;
        }
        let run = self.env.run;
        let mut words = match spot.space {
            Space::Param => read_padded(run.launch.parameters, spot.address, bytes),
            Space::Table(table) => {
                let table = run.code.program().tables.get(usize::from(table));
                read_padded(table.map_or(&[], |table| table), spot.address, bytes)
            }
            Space::Local => self.read_local(lane, spot, bytes)?,
            _ => match reach(self.regions, self.env, lane, spot, bytes, AccessKind::Load) {
                Ok(target) => match target.tracked() {
                    None => target.read(bytes),
                    Some(region) => {
                        target.track((self.env, region), bytes, (strong, true), || [Some(target.read(bytes)), None])?
                    }
                },
                Err(_) if spot.space == Space::Constant => self.read_bank_end(spot, bytes),
                Err(trap) => return Err(trap),
            },
        };
        if bytes < 4 {
            words[0] = extend(words[0], bytes, signed);
        }
        Ok(words)
    }

    /// ptxas may widen a load so that it passes the end of the constant bank.
    #[cold]
    fn read_bank_end(&self, spot: Spot, bytes: u8) -> Words {
        let bank = &self.env.run.code.program().constant_bank;
        let mut data = vec![0; (bank.end - bank.start).saturating_sub(spot.address).min(bytes.into()) as usize];
        self.env.run.view.read(bank.start + spot.address, &mut data);
        read_padded(&data, 0, bytes)
    }

    pub(in crate::exec) fn read_generic(&mut self, lane: usize, address: u64, bytes: u8) -> Done<u64> {
        let words = self.read(lane, Spot::generic(address), (bytes, false), None)?;
        Ok(u64::from(words[0]) | u64::from(words[1]) << 32)
    }

    pub(in crate::exec) fn read_global(&mut self, lane: usize, address: u64, bytes: u8) -> Done<[u32; 4]> {
        let words = self.read(lane, Spot { space: Space::Global, address }, (bytes, false), None)?;
        Ok(std::array::from_fn(|word| words[word]))
    }

    pub(super) fn write(&mut self, lane: usize, spot: Spot, bytes: u8, words: &Words, strong: Option<Strong>) -> Done {
        if spot.space == Space::Local {
            return self.write_local(lane, spot, bytes, words);
        }
        check_alignment(lane, spot, bytes, AccessKind::Store)?;
        self.count_write(spot.space);
        let target = reach(self.regions, self.env, lane, spot, bytes, AccessKind::Store)?;
        let write = || {
            target.write(bytes, words);
            [None, Some(*words)]
        };
        match target.tracked() {
            None => _ = write(),
            Some(region) => _ = target.track((self.env, region), bytes, (strong, false), write)?,
        }
        Ok(())
    }
}

impl Target<'_> {
    #[inline(always)]
    pub(super) fn read(&self, bytes: u8) -> Words {
        let mut words = Words::default();
        match bytes {
            1 => words[0] = self.storage.get::<u8>(self.offset).into(),
            2 => words[0] = self.storage.get::<u16>(self.offset).into(),
            4 => words[0] = self.storage.get(self.offset),
            8 => {
                let value: u64 = self.storage.get(self.offset);
                (words[0], words[1]) = (value as u32, (value >> 32) as u32);
            }
            _ => {
                for (index, part) in words.as_chunks_mut().0.iter_mut().enumerate().take(usize::from(bytes) / 16) {
                    *part = self.storage.get::<Quad>(self.offset + 16 * index).into();
                }
            }
        }
        words
    }

    #[inline(always)]
    pub(super) fn write(&self, bytes: u8, words: &Words) {
        match bytes {
            1 => self.storage.set(self.offset, words[0] as u8),
            2 => self.storage.set(self.offset, words[0] as u16),
            4 => self.storage.set(self.offset, words[0]),
            8 => self.storage.set(self.offset, u64::from(words[0]) | u64::from(words[1]) << 32),
            _ => {
                for (index, &part) in words.as_chunks().0.iter().enumerate().take(usize::from(bytes) / 16) {
                    self.storage.set(self.offset + 16 * index, Quad::from(part));
                }
            }
        }
    }
}
