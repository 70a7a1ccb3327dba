//! Bulk and tensor copies. Each is over before the next instruction, which is one of the timings that a GPU may choose.

use cuvet_ir::Space;
use cuvet_ir::bulk::{BulkCopy, GRANULE, Piece, Refusal, Request, TensorMap, Transfer, round_to_tf32};
use cuvet_ir::pure::MbarrierOp;

use super::single::check_alignment;
use super::{Done, Spot, StepContext, Words};
use crate::exec::fault;
use crate::state::Step;
use crate::{AccessKind, FaultKind};

const MAP_ALIGNMENT: u8 = 64;

impl StepContext<'_, '_> {
    pub(in crate::exec) fn bulk_copy(&mut self, copy: BulkCopy, step: &Step) -> Done {
        self.each_lane(|cx, lane| {
            let request = Request::from_words(|word| cx.regs.lane(step.src[word], lane));
            let map = if copy.has_tensor_map() { cx.tensor_map(lane, request.other_address())? } else { [0; _] };
            let transfer = copy.transfer(&request, &map).map_err(|refusal| fault(lane, fault_of(refusal)))?;
            transfer.pieces.iter().try_for_each(|&piece| cx.move_piece(lane, &transfer, piece))?;
            // An allocation is padded on a GPU, so these bytes cannot fault.
            transfer.padding.iter().for_each(|&piece| _ = cx.move_piece(lane, &transfer, piece));
            for spot in transfer.barriers.iter().copied().map(Spot::generic) {
                check_alignment(lane, spot, 8, AccessKind::Atomic)?;
                let counts = [0, 0, transfer.bytes.wrapping_neg(), 0, 0, 0, 0, 0];
                cx.update_at((lane, spot, 8), MbarrierOp::Update.into(), &counts, None)?;
            }
            Ok(())
        })
    }

    fn tensor_map(&mut self, lane: usize, address: u64) -> Done<[u32; TensorMap::USED_WORDS]> {
        let (spot, mut words) = (Spot::generic(address), [0; TensorMap::USED_WORDS]);
        // Parameters are aligned within their bank, which starts before them.
        if spot.space != Space::Param {
            check_alignment(lane, spot, MAP_ALIGNMENT, AccessKind::Load)?;
        }
        for (part, address) in words.chunks_exact_mut(4).zip((spot.address..).step_by(16)) {
            part.copy_from_slice(&self.read(lane, Spot { address, ..spot }, (16, false), None)?[..4]);
        }
        Ok(words)
    }

    fn move_piece(&mut self, lane: usize, transfer: &Transfer, piece: Piece) -> Done {
        // The widest access that the piece is made of. A reduction takes one element at a time, or two halves.
        let widest = transfer.update.map_or(GRANULE, |op| 4 * op.arity().1 as u32) as u8;
        let bytes = 1 << (piece.bytes | widest | piece.to as u8).trailing_zeros();
        for offset in (0..u64::from(piece.bytes)).step_by(bytes.into()) {
            let to = Spot::generic(piece.to.wrapping_add(offset));
            let mut words: Words = [transfer.fill; _];
            if let Some(from) = piece.from {
                words = self.read(lane, Spot::generic(from.wrapping_add(offset)), (bytes, false), None)?;
                if transfer.rounds_to_tf32 {
                    words = words.map(round_to_tf32);
                }
            }
            let Some(op) = transfer.update else {
                self.write(lane, to, bytes, &words, None)?;
                continue;
            };
            self.count_write(to.space);
            self.update_at((lane, to, bytes), op, &words, None)?;
        }
        Ok(())
    }
}

fn fault_of(refusal: Refusal) -> FaultKind {
    match refusal {
        Refusal::Illegal(why) => FaultKind::IllegalCopy(why),
        Refusal::Misaligned { address, alignment, is_destination } => {
            let Spot { space, address } = Spot::generic(address);
            let access = if is_destination { AccessKind::Store } else { AccessKind::Load };
            FaultKind::Misaligned { access, space, address, bytes: alignment }
        }
    }
}
