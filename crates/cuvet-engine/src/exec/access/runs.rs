//! Moves the adjacent items of neighbouring lanes.

use cuvet_ir::{WARP_SIZE, Warp, lanes_of};

use crate::Simd;
use crate::bytes::{Bytes, Item, cast};

type Items<T> = [T; WARP_SIZE];

/// `start` is the offset of lane 0, which may have wrapped if that is not one of `lanes`. Others may get anything.
#[inline(always)]
pub(super) fn read_warp<T: Item<W>, const W: usize>(bytes: Bytes, start: usize, lanes: u32) -> Items<T> {
    if bytes.holds::<Items<T>>(start) { bytes.get_run(start) } else { read_some::<T, W>(bytes, start, lanes) }
}

#[inline(always)]
pub(super) fn words_of<T: Item<W>, const W: usize>(simd: Simd, items: &Items<T>) -> [Warp; W] {
    let mut words = [[0; WARP_SIZE]; W];
    if let Some(pairs) = cast(items) {
        words.copy_from_slice(&simd.deinterleave(pairs));
    } else if let Some([first, second]) = cast::<_, [[Warp; 2]; 2]>(items) {
        let ([a, b], [c, d]) = (simd.deinterleave(first), simd.deinterleave(second));
        let ([x, z], [y, w]) = (simd.deinterleave([a, c]), simd.deinterleave([b, d]));
        words.copy_from_slice(&[x, y, z, w]);
    } else {
        for (lane, item) in (*items).into_iter().enumerate() {
            words[0][lane] = item.words()[0];
        }
    }
    words
}

#[inline(always)]
pub(super) fn items_of<T: Item<W>, const W: usize>(simd: Simd, words: &[Warp; W]) -> Items<T> {
    let wide = match words[..] {
        [low, high] => cast(&simd.interleave([low, high])),
        [x, y, z, w] => {
            let ([a, c], [b, d]) = (simd.interleave([x, z]), simd.interleave([y, w]));
            cast(&[simd.interleave([a, b]), simd.interleave([c, d])])
        }
        _ => None,
    };
    if let Some(items) = wide {
        return items;
    }
    let mut items = [T::of([0; W]); WARP_SIZE];
    for (item, &word) in items.iter_mut().zip(&words[0]) {
        *item = T::of([word; W]);
    }
    items
}

#[inline(never)]
fn read_some<T: Item<W>, const W: usize>(bytes: Bytes, start: usize, lanes: u32) -> [T; WARP_SIZE] {
    let mut items = [T::of([0; W]); WARP_SIZE];
    lanes_of(lanes).for_each(|lane| items[lane] = bytes.get(start.wrapping_add(lane * size_of::<T>())));
    items
}

/// Writes those of `lanes` that are among the `RUN` from `first` on, whose offset is `start`.
#[inline(always)]
pub(super) fn write_warp<T: Item<W>, const W: usize, const RUN: usize>(
    bytes: Bytes,
    start: usize,
    lanes: u32,
    items: &Items<T>,
    first: usize,
) {
    let (all, items): (_, [T; RUN]) = (u32::MAX >> (WARP_SIZE - RUN), items.as_chunks().0[first / RUN]);
    match lanes >> first & all {
        0 => {}
        members if members == all => bytes.set_run(start, items),
        members => write_some(bytes, start, members, &{ items }),
    }
}

#[inline(never)]
fn write_some<T: Item<W>, const W: usize>(bytes: Bytes, start: usize, lanes: u32, items: &[T]) {
    lanes_of(lanes).for_each(|lane| bytes.set(start.wrapping_add(lane * size_of::<T>()), items[lane]));
}
