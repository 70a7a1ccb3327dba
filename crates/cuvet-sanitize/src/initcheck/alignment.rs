//! Holds accesses against the alignment of their variables, wherever those have been put.

use cuvet_ir::address_map::LOCAL_WINDOW;
use cuvet_ir::{Access, Space};
use cuvet_report::Rule;

use super::Step;
use super::frames::Pointee;
use crate::log::{RawFinding, access_of, bytes};
use crate::provenance::{Pointer, without_rank};

/// An access that has failed in the shipped layout of the variables.
#[derive(Clone, Copy)]
pub struct Misalignment {
    pub space: Space,
    pub address: u64,
    pub bytes: u8,
}

impl Misalignment {
    /// Whether an access of `length` bytes to the object may have failed so for want of a declared alignment.
    fn may_come_from(self, object: &Pointee, length: u8) -> bool {
        let space = if self.space == Space::Constant { Space::Global } else { self.space };
        object.bounds.space == space
            && length >= self.bytes
            && object.align < self.bytes.into()
            && self.address.is_multiple_of(object.align)
    }
}

impl Step<'_, '_, '_, '_> {
    /// In a side build the engine lets a wide access to the stack pass, so that is checked here.
    #[inline]
    pub(super) fn check_alignment(&mut self, access: &Access, extent: Option<(u64, u64)>) {
        let is_local = extent.is_some_and(|(first, _)| first >> 32 == LOCAL_WINDOW >> 32);
        if access.bytes > 4 && is_local || self.initcheck.misalignment.is_some() {
            self.check_against_variables(access, extent);
        }
    }

    fn check_against_variables(&mut self, access: &Access, extent: Option<(u64, u64)>) {
        let (length, mut teams) = (u64::from(access.bytes), self.teams(extent));
        teams.retain(|team| !team.0.is_multiple_of(length) || self.initcheck.misalignment.is_some());
        for (address, lanes) in teams {
            let Pointer::To(object) = self.read(self.cx.instr().src[0], lanes)[0].1.pointer else { continue };
            let object @ Pointee { bounds, align, .. } = &self.launch.objects[object as usize];
            let is_aligned_within = without_rank(address).wrapping_sub(object.start_of(address)).is_multiple_of(length);
            let verb = access_of(&self.cx.instr().op).map_or("", |(_, verb)| verb);
            let add = |what: String, label: String, advice: Option<String>| {
                let new = || RawFinding::new(Rule::Misaligned, what, self.cx.site(lanes.first()), label);
                self.initcheck.log.add(Rule::Misaligned, self.cx, lanes.first(), 0, || RawFinding { advice, ..new() });
            };
            match self.initcheck.misalignment {
                Some(failed) if is_aligned_within && failed.may_come_from(object, access.bytes) => add(
                    format!("{verb} {length} bytes of {}, with an alignment of only {}", bounds.name, bytes(*align)),
                    format!("where ptxas has put it, the address is no multiple of {}", failed.bytes),
                    Some(format!("declare it with alignas({length})")),
                ),
                None if !is_aligned_within => add(
                    format!("{verb} {length} bytes of local memory at an address that is no multiple of {length}"),
                    bounds.miss(address),
                    None,
                ),
                _ => {}
            }
        }
    }
}
