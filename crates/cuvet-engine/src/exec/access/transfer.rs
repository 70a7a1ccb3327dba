//! Moves all lanes' data at once, after one bounds check.

use std::array::from_fn;

use cuvet_ir::{Access, WARP_SIZE, lanes_of};

use super::regions::Target;
use super::{Context, Footprint, Regions, extend};
use crate::exec::Env;
use crate::lanes::{Affine, Layout, Mask, Registers, Row, Source, WARPS};
use crate::memory::{Bytes, Item, Quad};
use crate::prepare::Step;

/// Up to this many bytes, a footprint's pages are all touched instead of each lane's.
const DENSE: u32 = 32 << 10;

/// Where each lane's item lies, counted from the start of the footprint.
#[derive(Clone, Copy)]
pub(super) enum Offsets<'a> {
    /// In each of the layout's runs the items are adjacent or, if the stride is 0, all the same.
    Runs(Affine),
    Scattered {
        low_words: &'a Row,
        least: u32,
    },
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

/// The footprint's bytes, ready to be accessed.
#[inline(always)]
pub(super) fn open<'a>(
    regions: &'a mut Regions,
    env: &Env<'a, '_>,
    regs: &mut Registers<'_>,
    (low_word, footprint, bytes): (u32, &Footprint, u8),
    write: bool,
) -> Option<Target<'a>> {
    let length = u64::from(footprint.width) + u64::from(bytes);
    let target = regions.locate(env, footprint.spot, length, write).ok()?;
    if footprint.width <= DENSE {
        target.touch(0, length as usize - 1, write);
    } else if target.paged.is_some() {
        regs.expand(low_word);
        let low_words = regs.slot(low_word).source();
        for (warp, lanes) in regs.lanes.warps() {
            each_of(lanes, |lane| {
                let offset = low_words.lane(warp * WARP_SIZE + lane).wrapping_sub(footprint.least) as usize;
                target.touch(offset, offset + usize::from(bytes) - 1, write);
            });
        }
    }
    Some(target)
}

#[inline(always)]
fn runs(regs: &Registers<'_>, low_word: u32, footprint: &Footprint, strides: [u32; 2]) -> Option<Affine> {
    let value =
        regs.slot(low_word).affine().filter(|value| regs.layout.run > 1 && strides.contains(&value.stride[0]))?;
    Some(Affine { base: value.base.wrapping_sub(footprint.least), ..value })
}

impl Context<'_, '_> {
    /// False, with nothing done, unless the whole footprint is in bounds.
    #[inline(always)]
    pub(super) fn gather(&mut self, access: &Access, step: &Step, footprint: &Footprint) -> bool {
        let (regs, low_word) = (&mut self.regs, step.src[0]);
        let Some(target) = open(self.regions, self.env, regs, (low_word, footprint, access.bytes), false) else {
            return false;
        };
        let offsets = match runs(regs, low_word, footprint, [access.bytes.into(), 0]) {
            Some(value) => Offsets::Runs(value),
            None => {
                regs.expand(low_word);
                let Source::Row(low_words) = regs.slots[low_word as usize].source() else { return false };
                Offsets::Scattered { low_words, least: footprint.least }
            }
        };
        let rows = &mut regs.scratch.results[..];
        by_size!(access.bytes, read_items(&target, offsets, &regs.lanes, regs.layout, rows));
        if access.signed && access.bytes < 4 {
            rows[0].0.as_flattened_mut().iter_mut().for_each(|word| *word = extend(*word, access.bytes, true));
        }
        regs.commit_all(&step.dst);
        true
    }

    /// False, with nothing done, unless the whole footprint is in bounds.
    #[inline(always)]
    pub(super) fn scatter(&mut self, access: &Access, step: &Step, data: &[u32], footprint: &Footprint) -> bool {
        let (regs, low_word) = (&mut self.regs, step.src[0]);
        let Some(target) = open(self.regions, self.env, regs, (low_word, footprint, access.bytes), true) else {
            return false;
        };
        data.iter().for_each(|&slot| regs.expand(slot));
        let offsets = match runs(regs, low_word, footprint, [access.bytes.into(); 2]) {
            Some(value) => Offsets::Runs(value),
            None => {
                regs.expand(low_word);
                let Source::Row(low_words) = regs.slot(low_word).source() else { return false };
                Offsets::Scattered { low_words, least: footprint.least }
            }
        };
        let source = |word: usize| regs.slot(data[word]).source();
        by_size!(access.bytes, write_items(&target, offsets, &regs.lanes, regs.layout, &source));
        self.count_write(footprint.spot.space);
        true
    }
}

/// Calls `visit` for each of a warp's `lanes`, in a plain loop if that is all of them.
#[inline(always)]
pub(super) fn each_of(lanes: u32, visit: impl FnMut(usize)) {
    if lanes == u32::MAX { (0..WARP_SIZE).for_each(visit) } else { lanes_of(lanes).for_each(visit) }
}

/// Each run that has any of `lanes`: its warp, its first lane there, and which of its own lanes take part.
#[inline(always)]
fn each_run<const RUN: usize>(lanes: &Mask, mut visit: impl FnMut(usize, usize, u32)) {
    for warp in 0..WARPS {
        for first in (0..WARP_SIZE).step_by(RUN) {
            let members = lanes.0[warp] >> first & u32::MAX >> (WARP_SIZE - RUN);
            if members != 0 {
                visit(warp, first, members);
            }
        }
    }
}

#[inline(always)]
fn read_items<T: Item<W>, const W: usize>(
    target: &Target,
    offsets: Offsets,
    lanes: &Mask,
    layout: &Layout,
    rows: &mut [Box<Row>],
) {
    let rows: &mut [Box<Row>; W] = rows.first_chunk_mut().expect("the scratch has room for any instruction's results");
    let bytes = target.storage.from(target.offset);
    match offsets {
        Offsets::Runs(value) => layout.simd.run(
            rows,
            &mut (),
            #[inline(always)]
            |rows, ()| match layout.run {
                32 => read_runs::<T, W, 32>(bytes, value, lanes, layout, rows),
                16 => read_runs::<T, W, 16>(bytes, value, lanes, layout, rows),
                _ => read_runs::<T, W, 8>(bytes, value, lanes, layout, rows),
            },
        ),
        Offsets::Scattered { low_words, least } => lanes.warps().for_each(|(warp, lanes)| {
            each_of(lanes, |lane| {
                let words = bytes.get::<T>(low_words.0[warp][lane].wrapping_sub(least) as usize).words();
                (0..W).for_each(|word| rows[word].0[warp][lane] = words[word]);
            });
        }),
    }
}

#[inline(always)]
fn read_runs<T: Item<W>, const W: usize, const RUN: usize>(
    bytes: Bytes,
    value: Affine,
    lanes: &Mask,
    layout: &Layout,
    rows: &mut [Box<Row>; W],
) {
    let starts = layout.at_runs::<RUN>(value);
    if let ([row], true) = (&mut rows[..], lanes.is_full()) {
        let runs = row.0.as_flattened_mut().as_chunks_mut::<RUN>().0.iter_mut().zip(&starts);
        if value.stride[0] == 0 {
            for (run, &start) in runs {
                *run = [bytes.get::<T>(start as usize).words()[0]; RUN];
            }
        } else {
            for (run, &start) in runs {
                run.iter_mut()
                    .zip(&bytes.get_run::<T, RUN>(start as usize))
                    .for_each(|(to, item)| *to = item.words()[0]);
            }
        }
        return;
    }
    each_run::<RUN>(
        lanes,
        #[inline(always)]
        |warp, first, members| {
            // Wraps below the footprint if the run's first lane takes no part.
            let start = starts[(warp * WARP_SIZE + first) / RUN];
            if value.stride[0] == 0 {
                let words = bytes.get::<T>(start as usize).words();
                (0..W).for_each(|word| rows[word].0[warp][first..][..RUN].fill(words[word]));
            } else if members == u32::MAX >> (WARP_SIZE - RUN) {
                let items = bytes.get_run::<T, RUN>(start as usize);
                for (word, row) in rows.iter_mut().enumerate() {
                    row.0[warp][first..][..RUN].iter_mut().zip(&items).for_each(|(to, item)| *to = item.words()[word]);
                }
            } else {
                for lane in lanes_of(members) {
                    let words = bytes.get::<T>(start.wrapping_add((lane * size_of::<T>()) as u32) as usize).words();
                    (0..W).for_each(|word| rows[word].0[warp][first + lane] = words[word]);
                }
            }
        },
    );
}

fn write_items<'a, T: Item<W>, const W: usize>(
    target: &Target,
    offsets: Offsets,
    lanes: &Mask,
    layout: &Layout,
    source: &dyn Fn(usize) -> Source<'a>,
) {
    let (bytes, data) = (target.storage.from(target.offset), from_fn::<_, W, _>(source));
    match offsets {
        Offsets::Runs(value) => layout.simd.run(
            &mut (),
            &mut (),
            #[inline(always)]
            |(), ()| match layout.run {
                32 => write_runs::<T, W, 32>(bytes, value, lanes, layout, data),
                16 => write_runs::<T, W, 16>(bytes, value, lanes, layout, data),
                _ => write_runs::<T, W, 8>(bytes, value, lanes, layout, data),
            },
        ),
        Offsets::Scattered { low_words, least } => lanes.warps().for_each(|(warp, lanes)| {
            let data = data.map(|source| source.warp(warp));
            each_of(lanes, |lane| {
                let item = T::of(from_fn(|word| data[word][lane]));
                bytes.set(low_words.0[warp][lane].wrapping_sub(least) as usize, item);
            });
        }),
    }
}

#[inline(always)]
fn write_runs<T: Item<W>, const W: usize, const RUN: usize>(
    bytes: Bytes,
    value: Affine,
    lanes: &Mask,
    layout: &Layout,
    data: [Source; W],
) {
    let starts = layout.at_runs::<RUN>(value);
    if let ([Source::Row(row)], true) = (&data[..], lanes.is_full()) {
        for (run, &start) in row.0.as_flattened().as_chunks::<RUN>().0.iter().zip(&starts) {
            let mut items = [T::of([0; W]); RUN];
            items.iter_mut().zip(run).for_each(|(item, &word)| *item = T::of([word; W]));
            bytes.set_run(start as usize, items);
        }
        return;
    }
    each_run::<RUN>(
        lanes,
        #[inline(always)]
        |warp, first, members| {
            let start = starts[(warp * WARP_SIZE + first) / RUN];
            let data: [[u32; RUN]; W] = from_fn(|word| data[word].run(warp, first));
            let item = |lane: usize| T::of(from_fn(|word| data[word][lane]));
            if members == u32::MAX >> (WARP_SIZE - RUN) {
                let mut items = [item(0); RUN];
                items.iter_mut().enumerate().for_each(|(lane, to)| *to = item(lane));
                bytes.set_run(start as usize, items);
            } else {
                for lane in lanes_of(members) {
                    bytes.set(start.wrapping_add((lane * size_of::<T>()) as u32) as usize, item(lane));
                }
            }
        },
    );
}
