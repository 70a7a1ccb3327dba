//! What warp operations carry between lanes.

use cuvet_engine::Mask;
use cuvet_ir::{Op, WARP_SIZE, WarpOp};
use cuvet_report::Rule;

use super::matrix::Input;
use super::{CLEAN, Meta, Step};
use crate::partition::Partition;
use crate::provenance::Pointer;

/// What lanes bring to a warp operation, kept until they leave it.
#[derive(Default)]
pub(super) struct Waiting {
    values: Partition<Meta>,
    members: Partition<u32>,
    /// For a shuffle: the lane that each reads.
    sources: Vec<u8>,
    pub(super) matrix: Vec<Input>,
}

impl Step<'_, '_, '_, '_> {
    /// The operation's inputs start at source word `first`.
    pub(super) fn enter_warp_operation(&mut self, op: WarpOp, first: usize) {
        let (instr, lanes) = (self.cx.instr(), self.cx.lanes());
        self.require(&instr.src[..first], "is the mask here");
        self.group.waiting.values.set(lanes, CLEAN);
        match first {
            0 => self.group.waiting.members.set(lanes, u32::MAX),
            _ => self.cx.split(0).for_each(|(members, lanes)| self.group.waiting.members.set(lanes, members)),
        }
        let inputs = match op {
            WarpOp::Matrix(op) => return self.enter_matrix_operation(op, first),
            WarpOp::Sync | WarpOp::Elect => return,
            WarpOp::Shuffle(mode) => {
                self.require(&instr.src[first + 1..], "chooses the lane here");
                let is_whole =
                    lanes == lanes.whole_warps() && self.group.waiting.members.common(lanes) == Some(&u32::MAX);
                if is_whole && self.common(instr.src[first]).is_some_and(|meta| meta.uninitialized == 0) {
                    return;
                }
                self.group.waiting.sources.resize(8 * WARP_SIZE, 0);
                for lane in lanes.iter() {
                    let own = (lane % WARP_SIZE) as u32;
                    let source = mode.source(own, self.cx.source(first + 1, lane), self.cx.source(first + 2, lane));
                    self.group.waiting.sources[lane] = source.unwrap_or(own) as u8;
                }
                &instr.src[first..=first]
            }
            _ => &instr.src[first..],
        };
        for &src in inputs {
            let uninitialized = self.read(src, lanes).into_iter().filter(|part| part.1.uninitialized != 0);
            uninitialized
                .for_each(|(lanes, meta)| self.group.waiting.values.set(lanes, Meta { pointer: Pointer::No, ..meta }));
        }
    }

    pub(super) fn leave_warp_operation(&mut self, op: WarpOp) {
        let (instr, lanes, live) = (self.cx.instr(), self.cx.lanes(), self.cx.live());
        instr.dst.iter().for_each(|&reg| self.write(reg, lanes, CLEAN));
        if let WarpOp::Matrix(op) = op {
            return self.leave_matrix_operation(op, matches!(instr.op, Op::SyncedWarp(_)).into());
        }
        let is_clean = self.group.waiting.values.common(lanes.whole_warps() & live) == Some(&CLEAN);
        let is_whole = self.group.waiting.members.common(lanes) == Some(&u32::MAX) && lanes == lanes.whole_warps();
        let Some(&result) = instr.dst.first().filter(|_| !(is_clean && is_whole)) else { return };
        for lane in lanes.iter() {
            let (waiting, base) = (&self.group.waiting, lane / WARP_SIZE * WARP_SIZE);
            let members =
                waiting.members.lane(lane).copied().unwrap_or(0) & live.warp_of(lane) | 1 << (lane % WARP_SIZE);
            let value =
                |other: usize| waiting.values.lane(base + other).copied().filter(|meta| meta.uninitialized != 0);
            let meta = match op {
                WarpOp::Shuffle(_) => match usize::from(waiting.sources[lane]) % WARP_SIZE {
                    source if members >> source & 1 == 1 => value(source),
                    // It is never padding, so even a copy of it is a use.
                    _ => Some(Meta {
                        uninitialized: u32::MAX,
                        origin: self.origin(Rule::WarpMask, lane, None),
                        is_computed: true,
                        ..CLEAN
                    }),
                },
                WarpOp::Ballot => {
                    let voters = cuvet_ir::lanes_of(members)
                        .filter(|&other| value(other).is_some())
                        .fold(0, |bits, other| bits | 1 << other);
                    cuvet_ir::lanes_of(voters).find_map(value).map(|meta| Meta {
                        uninitialized: voters,
                        is_computed: true,
                        ..meta
                    })
                }
                _ => cuvet_ir::lanes_of(members).find_map(value).map(|meta| Meta { is_computed: true, ..meta }),
            };
            meta.into_iter().for_each(|meta| self.write(result, Mask::only(lane), meta));
        }
    }
}
