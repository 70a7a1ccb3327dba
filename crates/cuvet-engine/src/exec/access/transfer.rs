//! Moves all lanes' data, wherever it lies in one allocation, after one bounds check.

use std::array::from_fn;

use cuvet_ir::{Access, Space, WARP_SIZE, lanes_of};

use super::runs::{items_of, read_warp, words_of, write_warp};
use super::{Footprint, Regions, Spot, StepContext, extend};
use crate::Simd;
use crate::bytes::{Bytes, Item, Plain, Quad, RawAccess};
use crate::exec::Env;
use crate::lanes::{Layout, Mask, Registers, Row, Source, WARPS};
use crate::state::{Step, Target};

/// Up to this many bytes, a footprint's pages are all touched instead of each lane's.
const DENSE: u32 = 32 << 10;

/// Where each lane's item lies: at its word of the row, less the word that stands for the footprint's start.
#[derive(Clone, Copy)]
struct Offsets<'a> {
    low_words: &'a Row,
    least: u32,
    /// How far the instruction has moved on in global memory since it last ran, as it is likely to again.
    stride: usize,
}

impl Offsets<'_> {
    #[inline(always)]
    fn at(self, warp: usize, lane: usize) -> usize {
        self.low_words.0[warp][lane].wrapping_sub(self.least) as usize
    }

    /// For a warp's adjacent items.
    #[inline(always)]
    fn prefetch(self, bytes: Bytes, start: usize, size: usize) {
        if self.stride != 0 {
            bytes.prefetch(start.wrapping_add(self.stride), WARP_SIZE * size);
        }
    }

    /// That of lane 0, if the items of the warp's `lanes` are adjacent.
    #[inline(always)]
    fn adjacent(self, simd: Simd, warp: usize, lanes: u32, size: usize) -> Option<usize> {
        let (first, mut starts) = (lanes.trailing_zeros() as usize % WARP_SIZE, self.low_words.0[warp]);
        starts.iter_mut().enumerate().for_each(|(lane, word)| *word = word.wrapping_sub((lane * size) as u32));
        let start = self.low_words.0[warp][first].wrapping_sub((first * size) as u32);
        (simd.other_than(start, &starts) & lanes == 0).then(|| self.at(warp, first).wrapping_sub(first * size))
    }
}

/// Calls `$function::<ITEM, WORDS>` for an access of `$bytes`; false if there is no such item.
macro_rules! by_size {
    ($bytes:expr, $function:ident $arguments:tt) => {{
        match $bytes {
            1 => $function::<u8, 1> $arguments,
            2 => $function::<u16, 1> $arguments,
            4 => $function::<u32, 1> $arguments,
            8 => $function::<u64, 2> $arguments,
            16 => $function::<Quad, 4> $arguments,
            _ => return false,
        }
    }};
}

/// The footprint's bytes, ready to be accessed. Tracked memory is left to the way that goes lane by lane.
#[inline(always)]
pub(super) fn open<'a>(
    regions: &'a mut Regions,
    env: &Env<'a, '_>,
    regs: &mut Registers<'_>,
    (low_word, footprint, bytes): (u32, &Footprint, u8),
    write: bool,
) -> Option<Target<'a>> {
    let length = u64::from(footprint.width) + u64::from(bytes);
    let target = regions.locate(env, footprint.spot, length, write).ok().filter(|target| target.tracked().is_none())?;
    if footprint.width <= DENSE {
        target.touch(0, length as usize - 1, write);
    } else if target.paged.is_some() {
        regs.expand(low_word);
        let low_words = regs.slot(low_word).source();
        for (warp, lanes) in regs.lanes().warps() {
            each_of(lanes, |lane| {
                let offset = low_words.lane(warp * WARP_SIZE + lane).wrapping_sub(footprint.least) as usize;
                target.touch(offset, offset + usize::from(bytes) - 1, write);
            });
        }
    }
    Some(target)
}

impl StepContext<'_, '_> {
    #[inline(always)]
    fn stride(&mut self, step: &Step, spot: Spot) -> usize {
        if spot.space == Space::Global { self.regions.stride(step.next - 1, spot.address) as usize } else { 0 }
    }

    /// False, with nothing done, unless the whole footprint is in bounds.
    #[inline(always)]
    pub(super) fn gather(&mut self, access: &Access, step: &Step, footprint: &Footprint) -> bool {
        let (stride, regs, low_word) = (self.stride(step, footprint.spot), &mut self.regs, step.src[0]);
        let Some(target) = open(self.regions, self.env, regs, (low_word, footprint, access.bytes), false) else {
            return false;
        };
        regs.expand(low_word);
        let Source::Row(low_words) = regs.slots[low_word as usize].source() else { return false };
        let offsets = Offsets { low_words, least: footprint.least, stride };
        let rows = &mut regs.scratch.results[..];
        by_size!(access.bytes, read_items(&target, offsets, &regs.executing.lanes, regs.layout, rows));
        if access.signed && access.bytes < 4 {
            rows[0].0.as_flattened_mut().iter_mut().for_each(|word| *word = extend(*word, access.bytes, true));
        }
        regs.commit_all(&step.dst);
        true
    }

    /// False, with nothing done, unless the whole footprint is in bounds.
    #[inline(always)]
    pub(super) fn scatter(&mut self, access: &Access, step: &Step, data: &[u32], footprint: &Footprint) -> bool {
        let (stride, regs, low_word) = (self.stride(step, footprint.spot), &mut self.regs, step.src[0]);
        let Some(target) = open(self.regions, self.env, regs, (low_word, footprint, access.bytes), true) else {
            return false;
        };
        data.iter().for_each(|&slot| regs.expand(slot));
        regs.expand(low_word);
        let Source::Row(low_words) = regs.slots[low_word as usize].source() else { return false };
        let offsets = Offsets { low_words, least: footprint.least, stride };
        let source = |word: usize| regs.slot(data[word]).source();
        by_size!(access.bytes, write_items(&target, offsets, &regs.executing.lanes, regs.layout, &source));
        self.count_write(footprint.spot.space);
        true
    }
}

/// Calls `visit` for each of a warp's `lanes`, in a plain loop if that is all of them.
#[inline(always)]
pub(super) fn each_of(lanes: u32, visit: impl FnMut(usize)) {
    if lanes == u32::MAX { (0..WARP_SIZE).for_each(visit) } else { lanes_of(lanes).for_each(visit) }
}

fn read_items<T: Item<W>, const W: usize>(
    target: &Target,
    offsets: Offsets,
    lanes: &Mask,
    layout: &Layout,
    rows: &mut [Box<Row>],
) {
    let rows: &mut [Box<Row>; W] = rows.first_chunk_mut().expect("the scratch has room for any instruction's results");
    let bytes = target.storage.bytes(target.offset);
    layout.simd.run(
        &mut rows.each_mut().map(|row| &mut row.0),
        #[inline(always)]
        move |rows, simd| {
            for warp in lanes.warp_numbers() {
                let words = if let Some(start) = offsets.adjacent(simd, warp, lanes.0[warp], size_of::<T>()) {
                    offsets.prefetch(bytes, start, size_of::<T>());
                    words_of(simd, &read_warp::<T, W>(bytes, start, lanes.0[warp]))
                } else if W == 1 {
                    // These go straight to their row, since a vector's load would wait for the narrow stores.
                    read_apart(bytes, offsets, (warp, lanes.0[warp]), &mut rows[0][warp], |item: T| item.words()[0]);
                    continue;
                } else {
                    let mut items = [T::of([0; W]); WARP_SIZE];
                    read_apart(bytes, offsets, (warp, lanes.0[warp]), &mut items, |item: T| item);
                    words_of(simd, &items)
                };
                for word in 0..W {
                    rows[word][warp] = words[word];
                }
            }
        },
    );
}

#[inline(never)]
fn read_apart<T: Plain, U>(
    bytes: Bytes,
    offsets: Offsets,
    (warp, lanes): (usize, u32),
    to: &mut [U; WARP_SIZE],
    widen: impl Fn(T) -> U,
) {
    // Checked here, so that the loop need not.
    assert!(bytes.holds::<T>(0), "access outside storage");
    each_of(lanes, |lane| to[lane % WARP_SIZE] = widen(bytes.get_clamped(offsets.at(warp % WARPS, lane))));
}

#[inline(never)]
fn write_apart<T: Item<W>, const W: usize>(
    bytes: Bytes,
    offsets: Offsets,
    warp: usize,
    lanes: u32,
    from: &[T; WARP_SIZE],
) {
    each_of(lanes, |lane| bytes.set(offsets.at(warp % WARPS, lane), from[lane % WARP_SIZE]));
}

fn write_items<'a, T: Item<W>, const W: usize>(
    target: &Target,
    offsets: Offsets,
    lanes: &Mask,
    layout: &Layout,
    source: &dyn Fn(usize) -> Source<'a>,
) {
    let (bytes, data) = (target.storage.bytes(target.offset), &from_fn::<_, W, _>(source));
    layout.simd.run(
        &mut (),
        #[inline(always)]
        move |(), simd| {
            for warp in lanes.warp_numbers() {
                let (lanes, mut words) = (lanes.0[warp], [[0; WARP_SIZE]; W]);
                for word in 0..W {
                    words[word] = data[word].warp(warp);
                }
                let items = items_of::<T, W>(simd, &words);
                match offsets.adjacent(simd, warp, lanes, size_of::<T>()) {
                    Some(start) => {
                        offsets.prefetch(bytes, start, size_of::<T>());
                        write_warp::<T, W, WARP_SIZE>(bytes, start, lanes, &items, 0)
                    }
                    None => write_apart(bytes, offsets, warp, lanes, &items),
                }
            }
        },
    );
}
