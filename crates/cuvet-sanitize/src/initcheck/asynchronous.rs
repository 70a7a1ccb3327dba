//! What bulk copies and `wgmma` make of unwritten bits.
//!
//! An unwritten element of a factor spoils its whole row or column of the sums, so the unused part of a padded tile
//! reaches only results that are dropped.

use std::convert::Infallible;

use cuvet_engine::Mask;
use cuvet_ir::bulk::BulkCopy;
use cuvet_ir::matrix::{Tile, WarpgroupMma, width};
use cuvet_ir::{Access, Space, Src, WARP_SIZE};

use super::{CLEAN, Meta, Step};

const ROWS: usize = 16;

/// For each row of a tile, the first that is known of its unwritten bits.
type Spoilt = Vec<Option<Meta>>;

impl Step<'_, '_, '_, '_> {
    fn word_at(&mut self, address: u64, bytes: u8, lane: usize) -> Meta {
        self.loaded(address, Mask::only(lane), &Access::new(Space::Generic, bytes, 0))[0].1
    }

    pub(super) fn bulk_copy(&mut self, copy: BulkCopy) {
        self.require(&self.cx.instr().src, "is an operand of this copy");
        for lane in self.cx.lanes().iter() {
            let Some(transfer) = self.cx.transfer(lane) else { continue };
            for piece in &transfer.pieces {
                let bytes = if piece.bytes.is_multiple_of(4) { 4 } else { 1 };
                for offset in (0..piece.bytes.into()).step_by(bytes.into()) {
                    let to = piece.to.wrapping_add(offset);
                    let meta = piece.from.map_or(CLEAN, |from| self.word_at(from.wrapping_add(offset), bytes, lane));
                    if copy.reduction.is_some() {
                        [meta, self.word_at(to, bytes, lane)].into_iter().for_each(|meta| self.reduce(meta, lane));
                    }
                    self.put(to, Mask::only(lane), bytes, if copy.reduction.is_some() { CLEAN } else { meta });
                }
            }
            for &barrier in &transfer.barriers {
                let meta = self.word_at(barrier, 4, lane);
                if meta.uninitialized != 0 {
                    self.report_use(meta, lane, "is this copy's mbarrier");
                }
            }
        }
    }

    fn reduce(&self, meta: Meta, lane: usize) {
        if meta.uninitialized != 0 {
            self.report_use(meta, lane, "goes into this reduction");
        }
    }

    pub(super) fn product(&mut self, mma: WarpgroupMma) {
        let (instr, places) = (self.cx.instr(), mma.places());
        self.require(&instr.src[if mma.has_a_in_registers { places.b } else { 0 }..places.sums], "is an operand here");
        let mut last_b: Option<(Tile, Spoilt)> = None;
        for (warp, lanes) in self.cx.lanes().warps() {
            let (first, lanes) = (warp * WARP_SIZE, Mask::in_warp(warp, lanes));
            let Some((a, b)) = self.cx.tiles(first) else { return };
            let rows = match a {
                Some(tile) => self.spoilt_in(tile, ROWS, first),
                None => self.spoilt_fragment(&instr.src[..places.b], lanes),
            };
            let columns = match last_b.take().filter(|last| last.0 == b) {
                Some((_, columns)) => columns,
                None => self.spoilt_in(b, mma.columns.into(), first),
            };
            let adds = self.cx.source(places.adds, first) != 0;
            for (&src, &reg) in instr.src[places.sums..].iter().zip(&instr.dst) {
                for (lanes, meta) in self.read(if adds { src } else { Src::ZERO }, lanes) {
                    self.write(
                        reg,
                        lanes,
                        if meta.uninitialized == 0 { CLEAN } else { Meta { is_computed: true, ..meta } },
                    );
                }
            }
            if rows.iter().chain(&columns).any(Option::is_some) {
                self.spoil_sums(mma, first, &rows, &columns);
            }
            last_b = Some((b, columns));
        }
    }

    fn spoil_sums(&mut self, mma: WarpgroupMma, first: usize, rows: &Spoilt, columns: &Spoilt) {
        let element = u32::MAX >> (32 - width(mma.part.accumulator));
        for (row, column) in (0..rows.len()).flat_map(|row| (0..columns.len()).map(move |column| (row, column))) {
            let Some(cause) = rows[row].or(columns[column]) else { continue };
            let (word, lane, shift) = mma.place_of_sum(row, column);
            let (reg, lane) = (self.cx.instr().dst[word], Mask::only(first + lane));
            let uninitialized = self.read(reg.into(), lane)[0].1.uninitialized | element << shift;
            self.write(reg, lane, Meta { uninitialized, origin: cause.origin, is_computed: true, ..CLEAN });
        }
    }

    fn spoilt_in(&mut self, tile: Tile, rows: usize, lane: usize) -> Spoilt {
        let mut cause = None;
        let Ok(bytes) = tile.gather(self.cx.rank(), |address| {
            let metas = [0, 4, 8, 12].map(|offset| self.word_at(address + offset, 4, lane));
            cause = cause.or(metas.into_iter().find(|meta| meta.uninitialized != 0));
            Ok::<_, Infallible>(std::array::from_fn(|byte| metas[byte / 4].uninitialized.to_le_bytes()[byte % 4]))
        });
        bytes.chunks(bytes.len() / rows).map(|row| cause.filter(|_| row.iter().any(|&byte| byte != 0))).collect()
    }

    /// Every second word is of the lower eight rows, and four lanes share a row.
    fn spoilt_fragment(&mut self, words: &[Src], lanes: Mask) -> Spoilt {
        let mut rows = vec![None; ROWS];
        for (word, &src) in words.iter().enumerate() {
            for (lanes, meta) in self.read(src, lanes).into_iter().filter(|part| part.1.uninitialized != 0) {
                lanes.iter().for_each(|lane| rows[word % 2 * ROWS / 2 + lane % WARP_SIZE / 4] = Some(meta));
            }
        }
        rows
    }
}
