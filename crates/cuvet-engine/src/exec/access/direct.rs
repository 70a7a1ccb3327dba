//! Loads and stores whose addresses are affine, and so one for all lanes or evenly spaced in runs. They are most of
//! what kernels do, and get code for each size. Whatever is amiss is left to the general way.

use std::array::from_fn;
use std::marker::PhantomData;

use cuvet_ir::address_map::{LOCAL_WINDOW, SHARED_WINDOW};
use cuvet_ir::{Access, Space, WARP_SIZE, Warp};

use super::runs::{items_of, words_of, write_warp};
use super::{Patterns, Regions, Spot, extend};
use crate::Simd;
use crate::bytes::{Bytes, Item, LINE, Quad, RawAccess};
use crate::exec::lanewise::first;
use crate::exec::{Env, StepContext};
use crate::lanes::{LANES, MAX_RUNS, Registers};
use crate::state::{Action, Handler, Step, Then};

/// Runs that lie further apart than this have only their own pages touched.
const NEAR: u64 = 16 << 10;
const _: () = assert!(LANES * size_of::<Quad>() <= NEAR as usize, "a dense access has no list of runs");
/// Lanes that lie further apart are left to the general way.
const WIDEST_STEP: u32 = 256;

pub(in crate::exec) fn direct(access: Access, step: &Step, pc: u32) -> Option<Box<dyn Handler>> {
    fn of<T: Item<W> + Send + Sync + 'static, const W: usize>(
        access: Access,
        step: &Step,
        pc: u32,
    ) -> Box<dyn Handler> {
        let (address, data) = step.src.split_at(access.space.address_words());
        let operand = AddressOperand { access, low: address[0], high: address.get(1).copied(), pc };
        match step.action {
            Action::Load(_) => Box::new(Load::<T, W> { operand, dst: first(&step.dst), item: PhantomData }),
            _ => Box::new(Store::<T, W> { operand, data: first(data), item: PhantomData }),
        }
    }
    let is_plain = matches!(access.space, Space::Global | Space::Shared | Space::Generic) && !step.polls;
    let of = match access.bytes {
        1 => of::<u8, 1>,
        2 => of::<u16, 1>,
        4 => of::<u32, 1>,
        8 => of::<u64, 2>,
        16 => of::<Quad, 4>,
        _ => return None,
    };
    is_plain.then(|| of(access, step, pc))
}

/// The slots that hold an access's address.
struct AddressOperand {
    access: Access,
    low: u32,
    high: Option<u32>,
    pc: u32,
}

/// Offsets are into the storage, and wrap for lanes that do not execute.
enum Shape<'a> {
    One(usize),
    /// The offset of lane 0, which all others follow.
    Dense(usize),
    /// Each run's offset, counted from the second field. Its lanes follow the first.
    Runs(Starts<'a>, usize),
    /// Likewise, but the lanes of a run have one address.
    Repeats(Starts<'a>, usize),
    /// Likewise, but a run is a whole warp, whose lanes lie so many bytes apart.
    Strided(Starts<'a>, usize, usize),
}

type Starts<'a> = &'a [u32; MAX_RUNS];

impl AddressOperand {
    /// The place, if it is on the stack and the same for all lanes, as are most accesses of unoptimised code.
    #[inline(always)]
    fn on_stack(&self, regs: &Registers<'_>) -> Option<Spot> {
        let high = self.high.filter(|_| self.access.space == Space::Generic).and_then(|high| regs.slot(high).uniform());
        let high = high.filter(|&high| u64::from(high) == LOCAL_WINDOW >> 32)?;
        Some(Spot::new(&self.access, regs.slot(self.low).uniform()?, high)).filter(|spot| spot.space == Space::Local)
    }

    /// `None` unless every executing lane's access is aligned and in bounds.
    #[inline(always)]
    fn open<'a>(
        &self,
        (regs, regions, patterns, env): (&Registers<'_>, &'a mut Regions, &'a mut Patterns, &Env<'a, '_>),
        size: u32,
        write: bool,
    ) -> Option<(Bytes<'a>, Shape<'a>)> {
        let (layout, low) = (regs.layout, regs.slot(self.low).affine()?);
        let high = self.high.map_or(Some(0), |high| regs.slot(high).uniform())?;
        let [x, y, z] = low.stride;
        let is_dense = low.stride == layout.dense.map(|step| step * size);
        let mut starts = &[0; MAX_RUNS];
        let (least, length, skipped) = if x | y | z == 0 {
            (low.base, size.into(), 0)
        } else if is_dense {
            let (first, last) = regs.executing.ends();
            let least = low.base.wrapping_add((layout.first_step + first) * size);
            (least, u64::from((last - first + 1) * size), first * size)
        } else {
            let is_strided = (size..=WIDEST_STEP).contains(&x) && layout.runs * WARP_SIZE == layout.threads;
            if layout.run == 1 || x != size && (x != 0 || write) && !is_strided || (x | y | z) % size != 0 {
                return None;
            }
            let pattern = patterns.of(low.stride, layout)?;
            starts = &pattern.starts;
            (low.base.wrapping_add(pattern.to_least), u64::from(pattern.width) + u64::from(size), 0)
        };
        let spot = Spot::new(&self.access, least, high);
        if !spot.address.is_multiple_of(size.into()) || self.high.is_some() && u64::from(least) + length > 1 << 32 {
            return None;
        }
        let stride = if spot.space == Space::Global { regions.stride(self.pc, spot.address) } else { 0 };
        let target = regions.locate(env, spot, length, write).ok()?;
        if target.paged.is_some_and(|region| region.is_tracked()) {
            return None;
        }
        if length <= NEAR {
            target.touch(0, length as usize - 1, write);
        } else if target.paged.is_some() {
            let last = (layout.run - 1) * x as usize + size as usize - 1;
            for &start in starts.iter().take(layout.runs) {
                target.touch(start as usize, start as usize + last, write);
            }
        }
        let bytes = target.storage.bytes(0);
        // The next block or iteration is likely to step as the last did, and further than the processor looks ahead.
        let ahead = (stride as isize).unsigned_abs() >= LINE;
        // One step of a short kernel is over before memory answers.
        let next = target.offset.wrapping_add((stride as usize).wrapping_mul(2));
        if x | y | z == 0 {
            return Some((bytes, Shape::One(target.offset)));
        }
        if is_dense {
            if ahead {
                bytes.prefetch(next, length as usize);
            }
            return Some((bytes, Shape::Dense(target.offset.wrapping_sub(skipped as usize))));
        }
        if x == 0 {
            return Some((bytes, Shape::Repeats(starts, target.offset)));
        }
        if x != size {
            return Some((bytes, Shape::Strided(starts, target.offset, x as usize)));
        }
        if ahead {
            for &start in &starts[..layout.runs.min(MAX_RUNS)] {
                // With the length a constant, no loop is left.
                match layout.run {
                    WARP_SIZE => bytes.prefetch(next.wrapping_add(start as usize), WARP_SIZE * size as usize),
                    _ => bytes.prefetch(next.wrapping_add(start as usize), WARP_SIZE / 2 * size as usize),
                }
            }
        }
        Some((bytes, Shape::Runs(starts, target.offset)))
    }
}

struct Load<T, const W: usize> {
    operand: AddressOperand,
    dst: [u32; W],
    item: PhantomData<T>,
}

impl<T: Item<W> + Send + Sync, const W: usize> Handler for Load<T, W> {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        if let Some(spot) = self.operand.on_stack(&cx.regs) {
            let done = cx.load_local(&self.operand.access, step, spot);
            return cx.then(done);
        }
        let is_done = cx.regs.layout.simd.run_or(
            cx,
            #[inline(always)]
            move |cx, simd| self.load(cx, simd).is_some(),
            |_| false,
        );
        if is_done {
            return Then::Next;
        }
        let done = cx.load(&self.operand.access, step);
        cx.then(done)
    }
}

impl<T: Item<W>, const W: usize> Load<T, W> {
    #[inline(always)]
    fn load(&self, cx: &mut StepContext<'_, '_>, simd: Simd) -> Option<()> {
        let (bytes, shape) = self.operand.open(
            (&cx.regs, cx.regions, &mut cx.threads.patterns, cx.env),
            size_of::<T>() as u32,
            false,
        )?;
        let regs = &mut cx.regs;
        match shape {
            Shape::One(offset) => {
                let words = bytes.get::<T>(offset).words();
                (0..W).for_each(|word| regs.put_uniform(self.dst[word], self.extended(words[word])));
            }
            Shape::Dense(start) => {
                let at = |warp: usize| start.wrapping_add(warp * WARP_SIZE * size_of::<T>());
                // Idle lanes read too, unless they are outside the storage.
                let warps = regs.executing.span();
                let is_held = |warp: usize| bytes.holds::<[T; WARP_SIZE]>(at(warp));
                if !is_held(warps.start) || !is_held(warps.end.saturating_sub(1)) {
                    return None;
                }
                self.fill(
                    regs,
                    #[inline(always)]
                    |warp| words_of::<T, W>(simd, &bytes.get_run(at(warp))),
                );
            }
            Shape::Runs(starts, start) => match regs.layout.run {
                32 => self.load_runs::<32, false>((regs, simd), bytes.from(start), starts),
                16 => self.load_runs::<16, false>((regs, simd), bytes.from(start), starts),
                _ => self.load_runs::<8, false>((regs, simd), bytes.from(start), starts),
            },
            Shape::Strided(starts, start, step) => self.fill(
                regs,
                #[inline(always)]
                |warp| words_of::<T, W>(simd, &bytes.get_strided(simd, start + starts[warp] as usize, step)),
            ),
            Shape::Repeats(starts, start) => match regs.layout.run {
                32 => self.load_runs::<32, true>((regs, simd), bytes.from(start), starts),
                16 => self.load_runs::<16, true>((regs, simd), bytes.from(start), starts),
                _ => self.load_runs::<8, true>((regs, simd), bytes.from(start), starts),
            },
        }
        Some(())
    }

    #[inline(always)]
    fn extended(&self, word: u32) -> u32 {
        if size_of::<T>() < 4 && self.operand.access.signed { extend(word, size_of::<T>() as u8, true) } else { word }
    }

    #[inline(always)]
    fn fill(&self, regs: &mut Registers<'_>, read: impl Fn(usize) -> [Warp; W]) {
        regs.each_warp(
            &[],
            &self.dst,
            #[inline(always)]
            |warp, []| {
                let mut words = read(warp);
                words[0].iter_mut().for_each(|word| *word = self.extended(*word));
                words
            },
        );
    }

    #[inline(always)]
    fn load_runs<const RUN: usize, const REPEATS: bool>(
        &self,
        (regs, simd): (&mut Registers<'_>, Simd),
        bytes: Bytes,
        starts: Starts,
    ) {
        self.fill(
            regs,
            #[inline(always)]
            |warp| {
                let mut items = [T::of([0; W]); WARP_SIZE];
                for run in 0..WARP_SIZE / RUN {
                    let start = starts[warp * (WARP_SIZE / RUN) + run] as usize;
                    let own = if REPEATS { [bytes.get::<T>(start); RUN] } else { bytes.get_run(start) };
                    for (lane, item) in own.into_iter().enumerate() {
                        items[run * RUN + lane] = item;
                    }
                }
                words_of(simd, &items)
            },
        );
    }
}

struct Store<T, const W: usize> {
    operand: AddressOperand,
    data: [u32; W],
    item: PhantomData<T>,
}

impl<T: Item<W> + Send + Sync, const W: usize> Handler for Store<T, W> {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        if let Some(spot) = self.operand.on_stack(&cx.regs) {
            let done = cx.store_local(&self.operand.access, &self.data, spot);
            return cx.then(done);
        }
        let is_done = !cx.env.run.schedule.backward
            && cx.regs.layout.simd.run_or(
                cx,
                #[inline(always)]
                move |cx, simd| self.store(cx, simd).is_some(),
                |_| false,
            );
        if is_done {
            return Then::Next;
        }
        let done = cx.store(&self.operand.access, step);
        cx.then(done)
    }
}

impl<T: Item<W>, const W: usize> Store<T, W> {
    #[inline(always)]
    fn store(&self, cx: &mut StepContext<'_, '_>, simd: Simd) -> Option<()> {
        let (bytes, shape) =
            self.operand.open((&cx.regs, cx.regions, &mut cx.threads.patterns, cx.env), size_of::<T>() as u32, true)?;
        let (lanes, regs) = (cx.regs.lanes(), &mut cx.regs);
        match shape {
            Shape::One(offset) => bytes.set(offset, T::of(from_fn(|word| regs.lane(self.data[word], lanes.last())))),
            Shape::Dense(start) => regs.each_warp(
                &self.data,
                &[],
                #[inline(always)]
                |warp, data| {
                    let start = start.wrapping_add(warp * WARP_SIZE * size_of::<T>());
                    write_warp::<T, W, WARP_SIZE>(bytes, start, lanes.0[warp], &items_of(simd, data), 0);
                    []
                },
            ),
            Shape::Strided(starts, start, step) => regs.each_warp(
                &self.data,
                &[],
                #[inline(always)]
                |warp, data| {
                    let items = items_of::<T, W>(simd, data);
                    bytes.set_strided(start + starts[warp] as usize, step, lanes.0[warp], &items);
                    []
                },
            ),
            Shape::Repeats(..) => return None,
            Shape::Runs(starts, start) => match regs.layout.run {
                32 => self.store_runs::<32>((regs, simd), bytes.from(start), starts),
                16 => self.store_runs::<16>((regs, simd), bytes.from(start), starts),
                _ => self.store_runs::<8>((regs, simd), bytes.from(start), starts),
            },
        }
        let is_global =
            self.operand.high.is_some_and(|high| cx.regs.slot(high).value().base != (SHARED_WINDOW >> 32) as u32);
        cx.count_write(if is_global { Space::Global } else { Space::Shared });
        Some(())
    }

    #[inline(always)]
    fn store_runs<const RUN: usize>(&self, (regs, simd): (&mut Registers<'_>, Simd), bytes: Bytes, starts: Starts) {
        let lanes = regs.lanes();
        regs.each_warp(
            &self.data,
            &[],
            #[inline(always)]
            |warp, data| {
                let items = items_of(simd, data);
                for run in 0..WARP_SIZE / RUN {
                    let start = starts[warp * (WARP_SIZE / RUN) + run] as usize;
                    write_warp::<T, W, RUN>(bytes, start, lanes.0[warp], &items, run * RUN);
                }
                []
            },
        );
    }
}
