//! One word of every lane, in the cheapest form that holds it.

use cuvet_ir::{WARP_SIZE, Warp};

use super::{Affine, LANE_BITS, Layout, Mask, Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Form {
    Uniform,
    Affine,
    /// Affine, and the row holds the same.
    Expanded,
    /// Only the row holds it.
    Vector,
}

/// A register, a constant or a word of local memory.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    value: Affine,
    form: Form,
    row: Option<Box<Row>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Uniform(u32),
    Row(&'a Row),
}

impl Source<'_> {
    #[inline(always)]
    pub(crate) fn lane(self, lane: usize) -> u32 {
        match self {
            Source::Uniform(value) => value,
            Source::Row(row) => row.lane(lane),
        }
    }

    #[inline(always)]
    pub(crate) fn warp(self, warp: usize) -> Warp {
        self.run(warp, 0)
    }

    /// `RUN` lanes of a warp, from `first` on.
    #[inline(always)]
    pub(crate) fn run<const RUN: usize>(self, warp: usize, first: usize) -> [u32; RUN] {
        match self {
            Source::Uniform(value) => [value; RUN],
            Source::Row(row) => *row.0[warp][first..].first_chunk().expect("a run lies within its warp"),
        }
    }
}

impl Slot {
    pub(crate) const fn new(value: u32) -> Slot {
        Slot { value: Affine::uniform(value), form: Form::Uniform, row: None }
    }

    #[inline(always)]
    pub(crate) fn uniform(&self) -> Option<u32> {
        (self.form == Form::Uniform).then_some(self.value.base)
    }

    #[inline(always)]
    pub(crate) fn affine(&self) -> Option<Affine> {
        (self.form != Form::Vector).then_some(self.value)
    }

    #[inline]
    pub(crate) fn lane(&self, lane: usize, layout: &Layout) -> u32 {
        match &self.row {
            Some(row) if self.form == Form::Vector => row.lane(lane),
            _ => self.value.at(lane, layout),
        }
    }

    /// Makes [`Slot::source`] ready.
    #[inline(always)]
    pub(crate) fn expand(&mut self, layout: &Layout) {
        if self.form == Form::Affine {
            write_out(self.row.get_or_insert_default(), self.value, layout);
            self.form = Form::Expanded;
        }
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> Source<'_> {
        debug_assert_ne!(self.form, Form::Affine);
        match &self.row {
            Some(row) if self.form != Form::Uniform => Source::Row(row),
            _ => Source::Uniform(self.value.base),
        }
    }

    /// The row, to be changed in place.
    #[inline]
    fn vector(&mut self, layout: &Layout) -> &mut Row {
        let row = self.row.get_or_insert_default();
        if matches!(self.form, Form::Uniform | Form::Affine) {
            write_out(row, self.value, layout);
        }
        self.form = Form::Vector;
        row
    }

    pub(crate) fn set_lane(&mut self, lane: usize, value: u32, layout: &Layout) {
        self.vector(layout).set_lane(lane, value);
    }

    #[inline(always)]
    pub(crate) fn set_uniform(&mut self, value: u32) {
        (self.value, self.form) = (Affine::uniform(value), Form::Uniform);
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, value: Affine) {
        (self.value, self.form) = (value, if value.constant().is_some() { Form::Uniform } else { Form::Affine });
    }

    /// Sets only `lanes`, using `spare` for room.
    pub(crate) fn merge(&mut self, value: Affine, lanes: &Mask, spare: &mut Row, layout: &Layout) {
        if self.affine() != Some(value) {
            write_out(spare, value, layout);
            self.merge_row(spare, lanes, layout);
        }
    }

    /// Takes `row`'s contents, and leaves it with any.
    #[inline(always)]
    pub(crate) fn take_row(&mut self, row: &mut Box<Row>) {
        std::mem::swap(self.row.get_or_insert_default(), row);
        self.form = Form::Vector;
    }

    pub(crate) fn merge_row(&mut self, from: &Row, lanes: &Mask, layout: &Layout) {
        layout.simd.run(
            self.vector(layout),
            &mut (),
            #[inline(always)]
            |row, ()| {
                for (warp, lanes) in lanes.warps() {
                    for ((word, new), bit) in row.0[warp].iter_mut().zip(&from.0[warp]).zip(&LANE_BITS) {
                        *word ^= (*word ^ new) & if lanes & bit == 0 { 0 } else { u32::MAX };
                    }
                }
            },
        );
    }

    /// Gives `lanes` the values of `from`. The other lanes keep theirs only if `keep_others`.
    #[inline]
    pub(crate) fn copy(&mut self, from: &Slot, lanes: &Mask, keep_others: bool, spare: &mut Row, layout: &Layout) {
        match (from.row.as_deref().filter(|_| from.form == Form::Vector), keep_others) {
            (None, false) => self.set(from.value),
            (None, true) => self.merge(from.value, lanes, spare, layout),
            (Some(row), true) => self.merge_row(row, lanes, layout),
            (Some(_), false) => self.assign(from, layout),
        }
    }

    #[inline]
    pub(crate) fn assign(&mut self, from: &Slot, layout: &Layout) {
        let Some(row) = from.row.as_deref().filter(|_| from.form == Form::Vector) else { return self.set(from.value) };
        self.row.get_or_insert_default().0[..layout.warps].copy_from_slice(&row.0[..layout.warps]);
        self.form = Form::Vector;
    }
}

fn write_out(row: &mut Row, value: Affine, layout: &Layout) {
    layout.simd.run(
        row,
        &mut (),
        #[inline(always)]
        |row, ()| {
            let Affine { base, stride: [x, y, z] } = value;
            let [xs, ys, zs] = &layout.offsets;
            for (warp, words) in row.0.iter_mut().enumerate().take(layout.warps) {
                if x | y | z == 0 {
                    *words = [base; WARP_SIZE];
                    continue;
                }
                for (lane, word) in words.iter_mut().enumerate() {
                    *word = base.wrapping_add(x.wrapping_mul(xs.0[warp][lane]));
                }
                if y | z != 0 {
                    for (lane, word) in words.iter_mut().enumerate() {
                        *word = word
                            .wrapping_add(y.wrapping_mul(ys.0[warp][lane]))
                            .wrapping_add(z.wrapping_mul(zs.0[warp][lane]));
                    }
                }
            }
        },
    );
}
