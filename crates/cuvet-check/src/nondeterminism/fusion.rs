//! Gives one level the fused multiply-adds that another has, so that their floats can be compared exactly.
//!
//! The two share no instructions, so sums are paired by value. A replay of the later level records each thread's fused
//! sums whose result differs from that of the rounded product's. Where the earlier level adds the same two terms, it is
//! given that result, which is a legal one for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::float::{Clamp, Format, Mode, Rounding};
use cuvet_ir::pure::{DoubleOp, HalfOp, SingleOp};
use cuvet_ir::{Function, Instr, InstrClass, Op, Program, Pure, Space};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Nondeterminism, digest};
use crate::replay::{Replayer, VariantRun};

/// An addition or a fused multiply-add that rounds to nearest.
#[derive(Clone, Copy)]
struct Sum {
    format: Format,
    mode: Mode,
    is_fused: bool,
    subtracts: bool,
}

/// One float of a sum: the two terms, of which a product is rounded, and the results without and with fusing.
struct Terms {
    terms: [u64; 2],
    plain: u64,
    fused: u64,
}

impl Sum {
    fn of(instr: &Instr) -> Option<Sum> {
        let Op::Pure(op) = instr.op else { return None };
        let (format, mode) = match op {
            Pure::Single(SingleOp::Add | SingleOp::Sub | SingleOp::Fma) => (Format::F32, Mode::NEAREST),
            Pure::Single(SingleOp::AddIn(mode) | SingleOp::FmaIn(mode)) => (Format::F32, mode),
            Pure::Double(DoubleOp::Add | DoubleOp::Sub | DoubleOp::Fma) => (Format::F64, Mode::NEAREST),
            Pure::Half(HalfOp::Add(format, mode) | HalfOp::Fma(format, mode)) => (format, mode),
            _ => return None,
        };
        let subtracts = matches!(op, Pure::Single(SingleOp::Sub) | Pure::Double(DoubleOp::Sub));
        let is_fused = instr.src.len() == 3 * format.bits().div_ceil(32) as usize;
        (mode.rounding == Rounding::Nearest).then_some(Sum { format, mode, is_fused, subtracts })
    }

    /// `a * b + c`. Sums and products are that with a one or a zero.
    fn fma(self, clamp: Clamp, [a, b, c]: [u64; 3]) -> u64 {
        let mode = Mode { clamp, ..self.mode };
        let op: Pure = match self.format {
            Format::F64 => return f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)).to_bits(),
            Format::F32 => SingleOp::fma_in(mode).into(),
            half => HalfOp::Fma(half, mode).into(),
        };
        let mut result = [0];
        op.evaluate(&[a, b, c].map(|operand| operand as u32), &mut result);
        u64::from(result[0]) & self.mask()
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.format.bits())
    }

    /// The shift of each float in an operand.
    fn places(self) -> &'static [u32] {
        if self.format.bits() == 16 { &[0, 16] } else { &[0] }
    }

    fn terms(self, cx: &InstrContext, lane: usize, place: u32) -> Terms {
        let operand = |index: usize| match self.format {
            Format::F64 => u64::from(cx.source(2 * index + 1, lane)) << 32 | u64::from(cx.source(2 * index, lane)),
            _ => u64::from(cx.source(index, lane) >> place) & self.mask(),
        };
        let (a, b, sign) = (operand(0), operand(1), self.format.sign_bit());
        if !self.is_fused {
            return Terms { terms: [a, if self.subtracts { b ^ sign } else { b }], plain: 0, fused: 0 };
        }
        let (product, c) = (self.fma(Clamp::None, [a, b, sign]), operand(2));
        let [plain, fused] = [[product, self.format.one(), c], [a, b, c]].map(|all| self.fma(Clamp::None, all));
        Terms { terms: [product, c], plain, fused }
    }

    fn key(self, cx: &InstrContext, lane: usize, [a, b]: [u64; 2]) -> u64 {
        let thread = cx.thread(lane);
        digest([thread.block, u64::from(thread.thread) << 8 | self.format as u64, a.min(b), a.max(b)])
    }
}

struct Record {
    result: u64,
    /// How often the later level has this sum, less how often the earlier one has asked for it.
    count: i32,
    /// The two terms do not tell which result is meant.
    is_ambiguous: bool,
}

struct Recorder<'a> {
    blocks: Option<&'a [u64]>,
    most: usize,
    records: Mutex<FxHashMap<u64, Record>>,
}

impl Observer for Recorder<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        Sum::of(instr).is_some_and(|sum| sum.is_fused)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let records = &mut *self.records.lock();
        let is_wanted = records.len() < self.most && self.blocks.is_none_or(|all| all.contains(&cx.thread(0).block));
        let Some(sum) = Sum::of(cx.instr()).filter(|_| is_wanted) else { return };
        for (lane, &place) in cx.lanes().iter().flat_map(|lane| sum.places().iter().map(move |place| (lane, place))) {
            let Terms { terms, plain, fused } = sum.terms(cx, lane, place);
            if plain != fused {
                let new = Record { result: fused, count: 0, is_ambiguous: false };
                let record = records.entry(sum.key(cx, lane, terms)).or_insert(new);
                record.count += 1;
                record.is_ambiguous |= record.result != fused;
            }
        }
    }
}

/// What the later level fused, for replays of the earlier one.
pub(super) struct Fusions {
    /// Those that are recorded, if not all.
    pub(super) blocks: Option<Vec<u64>>,
    records: Mutex<FxHashMap<u64, Record>>,
    /// The addresses of the instructions that may be given another result.
    fusable: FxHashSet<usize>,
    /// The earlier level has fused sums of its compiler's own making, which the later one need not have.
    fuses_too: bool,
    is_ambiguous: AtomicBool,
    is_used: AtomicBool,
}

/// The sums that `source` lets a compiler fuse in another way.
fn fusable_sums(program: &Program, source: Nondeterminism, fuses_too: bool) -> FxHashSet<usize> {
    let mut found = FxHashSet::default();
    for function in &program.functions {
        let mut may_be_product = vec![false; function.register_count as usize];
        function.parameters.iter().for_each(|reg| may_be_product[reg.0 as usize] = true);
        for instr in &function.code {
            let attributes = function.attributes_of(instr);
            let is_product = match &instr.op {
                Op::Load(access) => access.space != Space::Global,
                _ if attributes.class == InstrClass::Multiply => {
                    source != Nondeterminism::PtxasContraction || !attributes.has_rounding
                }
                _ => true,
            };
            instr.dst.iter().for_each(|reg| may_be_product[reg.0 as usize] |= is_product);
        }
        let is_fusable = |instr: &&Instr| match Sum::of(instr) {
            Some(sum) if sum.is_fused => fuses_too,
            Some(_) if source == Nondeterminism::PtxasContraction && function.attributes_of(instr).has_rounding => {
                false
            }
            Some(_) => instr.src.iter().filter_map(|src| src.reg()).any(|reg| may_be_product[reg.0 as usize]),
            None => false,
        };
        found.extend(function.code.iter().filter(is_fusable).map(|instr| std::ptr::from_ref(instr).addr()));
    }
    found
}

impl Fusions {
    /// `None` if there are too many to keep.
    pub(super) fn record(
        replayer: &Replayer,
        [before, after]: [&VariantRun; 2],
        (source, fuses_too): (Nondeterminism, bool),
        blocks: Option<Vec<u64>>,
    ) -> Option<Self> {
        let most = replayer.job.limits().fusion_records as usize;
        let recorder = Recorder { blocks: blocks.as_deref(), most, records: Mutex::default() };
        replayer.replay_with(&after.code, &replayer.schedule, Some(&recorder)).ok()?;
        let records = Some(recorder.records).filter(|records| records.lock().len() < most)?;
        let fusable = fusable_sums(before.code.kernel.program(), source, fuses_too);
        Some(Self { blocks, records, fusable, fuses_too, is_ambiguous: false.into(), is_used: false.into() })
    }

    /// After the first replay: whether each sum had one result to take.
    pub(super) fn is_exact(&self) -> bool {
        self.blocks.is_none() && !self.is_ambiguous.load(Relaxed)
    }

    pub(super) fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }
}

/// Steers one replay of the earlier level.
pub(super) struct Fuser<'a> {
    pub(super) fusions: &'a Fusions,
    /// What to make of a term of an ambiguous sum. The first replay has none, and finds out which those are.
    pub(super) perturb: Option<&'a (dyn Fn(Format, u64) -> u64 + Sync)>,
}

/// A lane, the shift of a float in its result, and the float. They are worked out before the instruction, whose result
/// may overwrite a source.
type Pending = Vec<(usize, u32, u64)>;

impl Observer for Fuser<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        Sum::of(instr).is_some()
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (fusions, mut pending) = (self.fusions, cx.observer_state(Pending::new));
        pending.clear();
        let is_recorded = fusions.blocks.as_ref().is_none_or(|all| all.contains(&cx.thread(0).block));
        let Some(sum) = Sum::of(cx.instr()).filter(|_| is_recorded) else { return };
        let is_fusable = fusions.fusable.contains(&std::ptr::from_ref(cx.instr()).addr());
        let (records, sign) = (&mut *fusions.records.lock(), sum.format.sign_bit());
        for (lane, &place) in cx.lanes().iter().flat_map(|lane| sum.places().iter().map(move |place| (lane, place))) {
            let Terms { terms, plain, fused } = sum.terms(cx, lane, place);
            // A compiler may compute the negated sum.
            let keys = [0, sign].into_iter().map(|flip| (sum.key(cx, lane, terms.map(|term| term ^ flip)), flip));
            let found = keys.into_iter().find(|(key, _)| records.contains_key(key));
            let (result, is_ambiguous) = match found.and_then(|(key, flip)| Some((records.get_mut(&key)?, flip))) {
                Some((record, flip)) => {
                    if self.perturb.is_none() {
                        record.count -= 1;
                        record.is_ambiguous |= record.count < 0;
                    }
                    (Some(record.result ^ flip), record.is_ambiguous)
                }
                None => (None, fusions.fuses_too && plain != fused),
            };
            fusions.is_ambiguous.fetch_or(is_ambiguous, Relaxed);
            let perturbed = self.perturb.filter(|_| is_ambiguous).map(|perturb| {
                // The terms may cancel, so it is the larger of them that the results differ by a part of.
                let larger = usize::from(terms[1] & !sign > terms[0] & !sign);
                sum.fma(Clamp::None, [perturb(sum.format, terms[larger]), sum.format.one(), terms[1 - larger]])
            });
            pending.extend(perturbed.or(result).filter(|_| is_fusable).map(|result| (lane, place, result)));
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let (Some(sum), pending) = (Sum::of(cx.instr()), cx.observer_state(Pending::new)) else { return };
        for &(lane, place, result) in pending.iter() {
            let words = 0..cx.instr().dst.len();
            let old: u64 = words.clone().map(|word| u64::from(cx.result(word, lane)) << (32 * word)).sum();
            let new = sum.fma(sum.mode.clamp, [result, sum.format.one(), sum.format.sign_bit()]);
            let new = old & !(sum.mask() << place) | new << place;
            self.fusions.is_used.fetch_or(new != old, Relaxed);
            words.for_each(|word| cx.set_result(word, lane, (new >> (32 * word)) as u32));
        }
    }
}
