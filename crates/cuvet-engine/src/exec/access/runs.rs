//! Moves the adjacent items of neighbouring lanes.

use std::array::from_fn;

use cuvet_ir::{WARP_SIZE, Warp, lanes_of};

use crate::bytes::{Bytes, Item};

/// `start` is the offset of lane 0, which may have wrapped if that is not one of `lanes`. Others may get anything.
#[inline(always)]
pub(super) fn read_warp<T: Item<W>, const W: usize>(bytes: Bytes, start: usize, lanes: u32) -> [Warp; W] {
    match bytes.holds::<[T; WARP_SIZE]>(start) {
        true => words_of(bytes.get_run::<T, WARP_SIZE>(start)),
        false => words_of(read_some::<T, W>(bytes, start, lanes)),
    }
}

#[inline(always)]
pub(super) fn words_of<T: Item<W>, const W: usize>(items: [T; WARP_SIZE]) -> [Warp; W] {
    let mut words = [[0; WARP_SIZE]; W];
    for (lane, item) in items.into_iter().enumerate() {
        (0..W).for_each(|word| words[word][lane] = item.words()[word]);
    }
    words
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
    data: &[Warp; W],
    first: usize,
) {
    let (all, mut items) = (u32::MAX >> (WARP_SIZE - RUN), [T::of([0; W]); RUN]);
    for (lane, item) in items.iter_mut().enumerate() {
        *item = T::of(from_fn(|word| data[word][first + lane]));
    }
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
