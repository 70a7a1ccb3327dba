//! One word of every lane, in the cheapest form that holds it.

use cuvet_ir::{WARP_SIZE, Warp};

use super::map::keep_rolled;
use super::{Affine, Layout, Mask, Row, Spread};
use crate::bytes::Quad;

/// Where the value is to be found. It may be in the row as well as in another place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form(u8);

impl Form {
    pub(crate) const UNIFORM: Form = Form(0);
    const AFFINE: Form = Form(1);
    const VECTOR: Form = Form(Self::IN_ROW | Self::NOT_AFFINE);
    const PREDICATE: Form = Form(Self::IN_MASK | Self::NOT_AFFINE);

    const IN_ROW: u8 = 2;
    const NOT_AFFINE: u8 = 4;
    const IN_MASK: u8 = 8;
    const HAS_SPREAD: u8 = 16;

    /// Uniform, or affine, only if both are.
    #[inline(always)]
    pub(crate) fn and(self, other: Form) -> Form {
        Form(self.0 | other.0)
    }

    #[inline(always)]
    pub(crate) fn is_affine(self) -> bool {
        self.0 & Self::NOT_AFFINE == 0
    }

    #[inline(always)]
    fn is_in_row(self) -> bool {
        self.0 & Self::IN_ROW != 0
    }

    #[inline(always)]
    pub(crate) fn is_in_mask(self) -> bool {
        self.0 & Self::IN_MASK != 0
    }
}

/// A register, a constant or a word of local memory.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    /// An [`Affine`], or a row's [`Spread`]. It is always stored whole, so that the processor can hand it to a load of
    /// any part.
    value: Quad,
    form: Form,
    pub(super) row: Option<Box<Row>>,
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
        match self {
            Source::Uniform(value) => [value; WARP_SIZE],
            Source::Row(row) => row.0[warp],
        }
    }
}

#[cold]
fn new_row() -> Box<Row> {
    Box::default()
}

impl Slot {
    pub(crate) fn new(value: u32) -> Slot {
        Slot { value: [value, 0, 0, 0].into(), form: Form::UNIFORM, row: None }
    }

    #[inline(always)]
    pub(crate) fn form(&self) -> Form {
        self.form
    }

    /// Meaningful only if the form is affine.
    #[inline(always)]
    pub(crate) fn value(&self) -> Affine {
        let [base, x, y, z] = self.value.into();
        Affine { base, stride: [x, y, z] }
    }

    #[inline(always)]
    pub(crate) fn uniform(&self) -> Option<u32> {
        (self.form == Form::UNIFORM).then(|| self.value().base)
    }

    #[inline(always)]
    pub(crate) fn affine(&self) -> Option<Affine> {
        self.form.is_affine().then(|| self.value())
    }

    /// That of all the group's lanes, if it has been found since the row was written.
    #[inline(always)]
    pub(super) fn known_spread(&self) -> Option<Spread> {
        let [bias, least, greatest, varying] = self.value.into();
        (self.form.0 & Form::HAS_SPREAD != 0).then_some(Spread { bias, least, greatest, varying })
    }

    /// `spread` must be that of all the group's lanes.
    #[inline(always)]
    pub(crate) fn keep_spread(&mut self, Spread { bias, least, greatest, varying }: Spread) {
        if !self.form.is_affine() {
            self.value = [bias, least, greatest, varying].into();
            self.form.0 |= Form::HAS_SPREAD;
        }
    }

    /// The lanes that hold 1, if the others are known to hold 0.
    #[inline(always)]
    pub(crate) fn predicate(&self) -> Option<Mask> {
        match (&self.row, self.uniform()) {
            (_, Some(value @ (0 | 1))) => Some(Mask([value.wrapping_neg(); _])),
            (Some(row), _) if self.form.is_in_mask() => Some(row.1),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn lane(&self, lane: usize, layout: &Layout) -> u32 {
        match &self.row {
            Some(row) if self.form.is_in_row() => row.lane(lane),
            Some(row) if self.form.is_in_mask() => row.1.contains(lane).into(),
            _ => self.value().at(lane, layout),
        }
    }

    /// Makes [`Slot::source`] ready.
    #[inline(always)]
    pub(crate) fn expand(&mut self, layout: &Layout) {
        if self.form != Form::UNIFORM && !self.form.is_in_row() {
            self.fill_row(layout);
        }
    }

    #[inline(never)]
    fn fill_row(&mut self, layout: &Layout) {
        let (value, form) = (self.value(), self.form);
        let row = self.row.get_or_insert_with(new_row);
        if form.is_in_mask() {
            write_predicate(row, layout)
        } else {
            write_out(row, value, layout)
        }
        self.form.0 |= Form::IN_ROW;
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> Source<'_> {
        debug_assert!(self.form == Form::UNIFORM || self.form.is_in_row());
        match &self.row {
            Some(row) if self.form != Form::UNIFORM => Source::Row(row),
            _ => Source::Uniform(self.value().base),
        }
    }

    /// Makes the row the value, for it to be changed in place. Unless `keeps_value`, it may hold anything.
    #[inline(always)]
    pub(super) fn become_vector(&mut self, keeps_value: bool, layout: &Layout) -> &mut Box<Row> {
        if keeps_value && !self.form.is_in_row() {
            self.fill_row(layout);
        }
        self.form = Form::VECTOR;
        self.row.get_or_insert_with(new_row)
    }

    pub(crate) fn set_lane(&mut self, lane: usize, value: u32, layout: &Layout) {
        self.become_vector(true, layout).set_lane(lane, value);
    }

    #[inline]
    pub(crate) fn change(&mut self, lanes: &Mask, layout: &Layout, change: impl Fn(u32) -> u32) {
        let change = &change;
        layout.simd.run(
            &mut **self.become_vector(true, layout),
            #[inline(always)]
            move |row, simd| {
                for warp in lanes.warp_numbers() {
                    let mut words = row.0[warp];
                    for word in &mut words {
                        *word = change(*word);
                    }
                    row.0[warp] = simd.blend(lanes.0[warp], &words, &row.0[warp]);
                }
            },
        );
    }

    #[inline(always)]
    pub(crate) fn set_uniform(&mut self, value: u32) {
        (self.value, self.form) = ([value, 0, 0, 0].into(), Form::UNIFORM);
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, value: Affine) {
        let Affine { base, stride: [x, y, z] } = value;
        self.form = if value.constant().is_some() { Form::UNIFORM } else { Form::AFFINE };
        self.value = [base, x, y, z].into();
    }

    #[inline(always)]
    pub(crate) fn set_predicate(&mut self, holding: Mask) {
        self.row.get_or_insert_with(new_row).1 = holding;
        self.form = Form::PREDICATE;
    }

    /// Sets only `lanes`.
    #[inline(never)]
    pub(crate) fn merge(&mut self, value: Affine, lanes: &Mask, layout: &Layout) {
        if self.affine() != Some(value) {
            self.merge_each(lanes, layout, |warp| warp_of(value, warp, layout));
        }
    }

    /// Sets only `lanes`.
    #[inline(never)]
    pub(crate) fn merge_predicate(&mut self, holding: Mask, lanes: &Mask, layout: &Layout) {
        match self.predicate() {
            Some(old) => self.set_predicate((old - *lanes) | holding & *lanes),
            None => self.merge_each(lanes, layout, |warp| std::array::from_fn(|lane| holding.0[warp] >> lane & 1)),
        }
    }

    /// Takes `row`'s contents, and leaves it with any.
    #[inline(always)]
    pub(crate) fn take_row(&mut self, row: &mut Box<Row>, layout: &Layout) {
        std::mem::swap(self.become_vector(false, layout), row);
    }

    pub(crate) fn merge_row(&mut self, from: &Row, lanes: &Mask, layout: &Layout) {
        self.merge_each(lanes, layout, |warp| from.0[warp]);
    }

    #[inline(always)]
    fn merge_each(&mut self, lanes: &Mask, layout: &Layout, new: impl Fn(usize) -> Warp + Copy) {
        layout.simd.run(
            &mut **self.become_vector(true, layout),
            #[inline(always)]
            move |row, simd| {
                for warp in lanes.warp_numbers() {
                    row.0[warp] = simd.blend(lanes.0[warp], &new(warp), &row.0[warp]);
                }
            },
        );
    }

    /// Gives `lanes` the values of `from`. The other lanes keep theirs only if `keep_others`.
    #[inline]
    pub(crate) fn copy(&mut self, from: &Slot, lanes: &Mask, keep_others: bool, layout: &Layout) {
        match from.row.as_deref().filter(|_| !from.form.is_affine()) {
            _ if !keep_others => self.assign(from, layout),
            None => self.merge(from.value(), lanes, layout),
            Some(row) if from.form.is_in_mask() => self.merge_predicate(row.1, lanes, layout),
            Some(row) => self.merge_row(row, lanes, layout),
        }
    }

    #[inline]
    pub(crate) fn assign(&mut self, from: &Slot, layout: &Layout) {
        match from.row.as_deref().filter(|_| !from.form.is_affine()) {
            None => self.set(from.value()),
            Some(row) if from.form.is_in_mask() => self.set_predicate(row.1),
            Some(row) => self.become_vector(false, layout).0[..layout.warps].copy_from_slice(&row.0[..layout.warps]),
        }
    }
}

#[inline(always)]
fn warp_of(value: Affine, warp: usize, layout: &Layout) -> Warp {
    let Affine { base, stride: [x, y, z] } = value;
    let (mut words, [xs, ys, zs]) = ([base; WARP_SIZE], &layout.offsets);
    if layout.run == WARP_SIZE {
        let first = layout.at_warp(value, warp);
        for (lane, word) in words.iter_mut().enumerate() {
            *word = first.wrapping_add(x.wrapping_mul(lane as u32));
        }
        return words;
    }
    if x != 0 {
        (0..WARP_SIZE).for_each(|lane| words[lane] = words[lane].wrapping_add(x.wrapping_mul(xs.0[warp][lane])));
    }
    if y | z != 0 {
        for (lane, word) in words.iter_mut().enumerate() {
            *word = word.wrapping_add(y.wrapping_mul(ys.0[warp][lane])).wrapping_add(z.wrapping_mul(zs.0[warp][lane]));
        }
    }
    words
}

fn write_out(row: &mut Row, value: Affine, layout: &Layout) {
    layout.simd.run(
        row,
        #[inline(always)]
        move |row, _| {
            for (warp, words) in row.0.iter_mut().enumerate().take(layout.warps) {
                keep_rolled();
                *words = warp_of(value, warp, layout);
            }
        },
    );
}

fn write_predicate(row: &mut Row, layout: &Layout) {
    layout.simd.run(
        row,
        #[inline(always)]
        move |Row(warps, holding), simd| {
            for (words, &lanes) in warps.iter_mut().zip(&holding.0).take(layout.warps) {
                *words = simd.blend(lanes, &[1; WARP_SIZE], &[0; WARP_SIZE]);
            }
        },
    );
}
