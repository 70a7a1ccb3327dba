//! Decides which differences between floats a compiler's freedom explains.
//!
//! Contraction is controlled: the earlier level is given the later one's fused multiply-adds, and then must match it.
//! What cannot be controlled, such as a folded `sinf` or fast math, is bounded by sensitivity analysis. Each result that
//! may vary is perturbed by thousands of times its legal error, and an output that is off by far more than that moves
//! it is wrong. An output that does not follow its perturbations smoothly has no such bound, and stays uncompared.

use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::{Function, Instr, Op};
use cuvet_toolchain::{Compiler, Family, PtxBuild, ReferenceBuild};
use parking_lot::Mutex;

use super::fusion::{Fuser, Fusions};
use super::perturb::{Direction, EqualityFlip, Perturbation};
use super::{Grounds, Judgement, Nondeterminism};
use crate::compare::{Difference, RunResult};
use crate::replay::{Replay, Replayer, VariantRun};
use crate::variants::Variant;

/// An output is wrong if it is off by this many times what a perturbation moves it, and by `LAST_BITS` more.
const MARGIN: u64 = 4;
/// These are in units in the last place.
const LAST_BITS: u64 = 64;
/// A larger move is no longer in proportion to its cause.
const SMOOTH: u64 = 1 << 20;
/// So many of the blocks that write a suspect value are given the later level's fusions, in a large launch.
const EXAMINED_BLOCKS: usize = 16;

/// Eight aligned bytes. They may be a `double`, or two values.
type Value = [u32; 2];

fn value_at(run: RunResult, address: u64) -> Value {
    let mut bytes = [0; 8];
    if !run.view.read(address, &mut bytes) {
        return [run.word(address), run.word(address + 4)];
    }
    let value = u64::from_le_bytes(bytes);
    [value as u32, (value >> 32) as u32]
}

/// For each word, as a float or as an integer, whichever is less.
fn distance(a: Value, b: Value) -> [u64; 2] {
    let ordered = |word: u32| if word >> 31 == 1 { (word << 1 >> 1).wrapping_neg() } else { word };
    let apart = |a: u32, b: u32| u64::from((a.wrapping_sub(b) as i32).unsigned_abs());
    [0, 1].map(|word| apart(a[word], b[word]).min(apart(ordered(a[word]), ordered(b[word]))))
}

/// A value in which the two levels differ.
struct Suspect {
    address: u64,
    value: Value,
    /// How far the later level is off. It is 0 for a word that a perturbation has explained.
    error: [u64; 2],
    has_moved: bool,
}

impl Suspect {
    fn follow(&mut self, perturbed: Value, is_bounded: bool) {
        let moves = distance(self.value, perturbed);
        self.has_moved |= moves != [0; 2];
        for (error, moved) in self.error.iter_mut().zip(moves).filter(|_| moves != [0; 2]) {
            if !is_bounded || moved > SMOOTH || *error <= MARGIN * moved + LAST_BITS {
                *error = 0;
            }
        }
    }
}

fn bytes_of<'s>(suspects: impl Iterator<Item = &'s Suspect>) -> Difference {
    let words =
        suspects.flat_map(|one| (0..2).filter(|&word| one.error[word] > 0).map(|word| one.address + 4 * word as u64));
    Difference::of_bytes(words.map(|address| address..address + 4).collect())
}

/// The earlier level as it is compared: with the later one's fusions, if those are known.
struct Baseline<'r, 'a> {
    replayer: &'r Replayer<'a>,
    runs: [&'r VariantRun<'r>; 2],
    fused: Option<(Fusions, Replay<'a>)>,
}

impl<'a> Baseline<'_, 'a> {
    fn result(&self) -> RunResult<'_> {
        self.fused.as_ref().map_or(self.runs[0].result(), |(_, replay)| replay.result())
    }

    /// `None` unless it ends as the baseline does.
    fn replay(&self, observers: &[&dyn Observer]) -> Option<Replay<'a>> {
        let (replayer, before) = (self.replayer, self.runs[0]);
        let replay = replayer.replay_observed(&before.code, &replayer.schedule_for(before), observers).ok()?;
        (!Difference::ends_otherwise(self.result(), replay.result())).then_some(replay)
    }

    fn perturbed(&self, sources: &[Nondeterminism], direction: Direction, is_fine: bool) -> Option<Replay<'a>> {
        let fusions = self.fused.as_ref().map(|(fusions, _)| fusions);
        let of = |&source: &Nondeterminism| {
            let mut perturbation = Perturbation::new(source, self.runs[0].code.kernel.program());
            (perturbation.direction, perturbation.is_fine) = (direction, is_fine);
            match fusions.filter(|_| source.is_contraction()).map(|fusions| &fusions.blocks) {
                Some(None) => return None,
                Some(Some(blocks)) => perturbation.spared_blocks.clone_from(blocks),
                None => {}
            }
            Some(perturbation)
        };
        let perturbations: Vec<Perturbation> = sources.iter().filter_map(of).collect();
        let perturb = |format, value| direction.shift(format, value, is_fine);
        let fuser = fusions.map(|fusions| Fuser { fusions, perturb: Some(&perturb) });
        let observers = fuser.iter().map(|one| one as &dyn Observer);
        self.replay(&observers.chain(perturbations.iter().map(|one| one as &dyn Observer)).collect::<Vec<_>>())
    }

    /// Masks what perturbing `sources` explains, in the name of the last. Unless it `is_bounded`, any move does.
    /// Gives the bytes that have moved and are still unexplained.
    fn mask(&self, judgement: &mut Judgement, sources: &[Nondeterminism], is_bounded: bool) -> Difference {
        let (mut left, source) = (judgement.unexplained.clone(), sources[sources.len() - 1]);
        let suspect = |address: u64| {
            let value = value_at(self.result(), address);
            Suspect {
                address,
                value,
                error: distance(value, value_at(self.runs[1].result(), address)),
                has_moved: false,
            }
        };
        let mut suspects: Vec<Suspect> = left.values().map(suspect).collect();
        // Zeros of either sign are no distance apart.
        suspects.iter_mut().filter(|one| one.error == [0; 2]).for_each(|one| one.error = [1; 2]);
        for direction in Direction::all(10) {
            if suspects.is_empty() && left.printed.is_empty() && !left.ending {
                break;
            }
            let Some(replay) = self.perturbed(sources, direction, false) else {
                judgement.doubt = judgement.doubt.or(Some(source));
                continue;
            };
            let reprinted = Difference::in_text(self.result(), replay.result());
            left.printed.retain(|thread| !reprinted.contains(thread));
            suspects.iter_mut().for_each(|one| one.follow(value_at(replay.result(), one.address), is_bounded));
            suspects.retain(|one| one.error != [0; 2]);
        }
        left.bytes = left.within(&bytes_of(suspects.iter())).bytes;
        judgement.mask(source, left);
        bytes_of(suspects.iter().filter(|one| one.has_moved))
    }

    /// Whether outputs move about as far for a small perturbation as for a large one, as the escape times of a fractal
    /// do. A few trials then say nothing of how far they can move.
    fn is_chaotic(&self, sources: &[Nondeterminism], among: &Difference) -> bool {
        let furthest = |is_fine: bool| {
            let mut moves = vec![[0; 2]; among.values().count()];
            for direction in Direction::all(4) {
                let replay = self.perturbed(sources, direction, is_fine)?;
                for (most, address) in moves.iter_mut().zip(among.values()) {
                    let moved = distance(value_at(self.result(), address), value_at(replay.result(), address));
                    *most = [0, 1].map(|word| most[word].max(moved[word]));
                }
            }
            Some(moves.into_flattened())
        };
        let Some((coarse, fine)) = furthest(false).zip(furthest(true)) else { return true };
        let smooth = || coarse.iter().zip(&fine).filter(|(coarse, _)| (1..=SMOOTH).contains(*coarse));
        let erratic = smooth().filter(|&(coarse, fine)| *fine > 8 && 4 * fine > *coarse);
        100 * erratic.count() > smooth().count()
    }

    /// Those of `moved` that a legal change could make jump, where no perturbation has.
    fn unbounded(&self, sources: &[Nondeterminism], moved: Difference, among: &Difference) -> Difference {
        let flip = EqualityFlip::new(self.runs[0].code.kernel.program());
        if self.is_chaotic(sources, among) {
            return moved;
        }
        if !flip.applies() {
            return Difference::default();
        }
        let flipped = self.replay(&[&flip]).map(|replay| Difference::between(self.runs[0].result(), replay.result()));
        flipped.map_or(moved.clone(), |changed| moved.within(&changed.widened()))
    }
}

/// Finds the first blocks that write any of some bytes, and which of those they write.
struct Writers<'a>(&'a Difference, Mutex<(Vec<u64>, Vec<std::ops::Range<u64>>)>);

impl Observer for Writers<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        matches!(instr.op, Op::Store(_) | Op::Atomic(..))
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (Op::Store(access) | Op::Atomic(access, _)) = &cx.instr().op else { return };
        let (block, (blocks, written)) = (cx.thread(0).block, &mut *self.1.lock());
        let is_known = blocks.contains(&block);
        if !is_known && blocks.len() == EXAMINED_BLOCKS {
            return;
        }
        let ranges =
            cx.lanes().iter().filter_map(|lane| cx.address(lane)).map(|at| at..at.saturating_add(access.bytes.into()));
        let count = written.len();
        written.extend(ranges.filter(|range| self.0.overlaps(range)));
        blocks.extend((!is_known && written.len() > count).then_some(block));
    }
}

impl Replayer<'_> {
    pub(super) fn mask_floats(&self, judgement: &mut Judgement, runs: [&VariantRun; 2], grounds: &Grounds) {
        let ([before, after], [contraction, inexact]) = (runs, grounds.floats);
        let [may_fuse, may_vary] =
            grounds.floats.map(|source| Perturbation::new(source, before.code.kernel.program()).applies());
        let (found, mut baseline) = (judgement.unexplained.clone(), Baseline { replayer: self, runs, fused: None });
        let is_loose = inexact == Nondeterminism::AnyFloat;
        let is_small = grounds.is_in_budget && after.replay.outcome.steps <= self.job.limits().fusion_steps;
        let (mut blocks, mut examined) = (None, Difference::default());
        if may_fuse && (is_loose || !is_small) {
            self.screen(judgement, &baseline, grounds, may_vary);
            if judgement.unexplained.is_empty() {
                return;
            }
            let writers = Writers(&judgement.unexplained, Mutex::default());
            _ = self.replay_with(&before.code, &self.schedule, Some(&writers));
            let (found, written) = writers.1.into_inner();
            (blocks, examined) = (Some(found).filter(|_| !is_small), Difference::of_bytes(written));
        }
        if may_fuse {
            let fuses_too = before.code.variant != Variant::Ptx && self.family_of(before) == Some(Family::Clang);
            baseline.fused = Fusions::record(self, runs, (contraction, fuses_too), blocks).and_then(|fusions| {
                let fuser = Fuser { fusions: &fusions, perturb: None };
                let replay = self.replay_with(&before.code, &self.schedule, Some(&fuser)).ok()?;
                Some((fusions, replay))
            });
        }
        let mut moved = Difference::default();
        if let Some((fusions, replay)) = &baseline.fused {
            judgement.unexplained = judgement.unexplained.within(&Difference::between(replay.result(), after.result()));
            judgement.controlled.extend(fusions.is_used().then_some(contraction));
            judgement.doubt = None;
        }
        if may_fuse && baseline.fused.as_ref().is_none_or(|(fusions, _)| !fusions.is_exact()) {
            moved = baseline.mask(judgement, &[contraction], baseline.fused.is_some());
        }
        if may_vary {
            moved = baseline.mask(judgement, &grounds.floats, true);
        }
        let cause = if may_vary { inexact } else { contraction };
        if !moved.is_empty() {
            let unbounded = baseline.unbounded(&grounds.floats, moved, &found);
            judgement.mask(cause, judgement.unexplained.without(&unbounded));
        }
        // Other blocks have only their bounds against them, which takes no account of a product that is used twice.
        if !examined.is_empty() && judgement.unexplained.within(&examined).is_empty() {
            judgement.mask(cause, Difference { bytes: Vec::new(), ..judgement.unexplained.clone() });
        }
        self.mask_last_bits(judgement, &baseline, inexact);
    }

    /// Without the later level's fusions, which cost much more to learn. It leaves the suspects.
    fn screen(&self, judgement: &mut Judgement, baseline: &Baseline, grounds: &Grounds, may_vary: bool) {
        let ([contraction, inexact], found) = (grounds.floats, judgement.unexplained.clone());
        if inexact != Nondeterminism::AnyFloat {
            let mut trial = Judgement { unexplained: found.clone(), ..Judgement::default() };
            baseline.mask(&mut trial, &[contraction], true);
            // A contraction masks only what goes away without it.
            let is_asked = trial.unexplained != found || trial.doubt.is_some();
            let persisting = is_asked.then(|| self.without_contraction(baseline.runs[0], contraction)).flatten();
            let explained = if trial.doubt.is_some() && persisting.is_some() {
                found.clone()
            } else {
                found.without(&trial.unexplained)
            };
            judgement.mask(contraction, found.without(&explained.without(&persisting.unwrap_or_default().widened())));
        }
        if may_vary {
            baseline.mask(judgement, &[inexact], true);
        }
    }

    /// The earlier level may hold as a constant what the later one computes.
    fn mask_last_bits(&self, judgement: &mut Judgement, baseline: &Baseline, inexact: Nondeterminism) {
        let is_near = |&address: &u64| {
            let error = distance(value_at(baseline.result(), address), value_at(baseline.runs[1].result(), address));
            error.iter().all(|&error| error <= LAST_BITS)
        };
        let near = Difference::of_bytes(judgement.unexplained.values().filter(is_near).map(|at| at..at + 8).collect());
        if inexact == Nondeterminism::AnyFloat && !near.is_empty() {
            let mut left = near.clone();
            self.mask(baseline.runs[1], inexact, &mut left);
            judgement.mask(inexact, judgement.unexplained.without(&near.without(&left)));
        }
    }

    fn family_of(&self, run: &VariantRun) -> Option<Family> {
        let (Variant::Reference(build) | Variant::Repacked(build)) = run.code.variant else { return None };
        self.job.variants.project.family_of(build.0)
    }

    /// How the two levels differ when the compiler between them is told not to contract.
    fn without_contraction(&self, before: &VariantRun, source: Nondeterminism) -> Option<Difference> {
        let own = |build| Variant::Reference(ReferenceBuild(Compiler::Own, build));
        if source == Nondeterminism::PtxasContraction {
            return self.difference_of(Variant::Reassembled("--fmad=false"), before.result());
        }
        let unoptimised = self.run_variant(&self.job.code(own(PtxBuild::UnoptimisedUncontracted)).ok()?).ok()?;
        self.difference_of(own(PtxBuild::ShippedUncontracted), unoptimised.result())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_explained(value: f32, other: f32, perturbed: f32) -> bool {
        let [value, other, perturbed] = [value, other, perturbed].map(|float| [float.to_bits(), 0]);
        let mut suspect = Suspect { address: 0, value, error: distance(value, other), has_moved: false };
        suspect.follow(perturbed, true);
        suspect.error == [0; 2]
    }

    #[test]
    fn a_perturbation_explains_an_error_of_its_own_order_or_any_if_the_value_jumps() {
        assert!(is_explained(1.0, 1.0005, 0.9998));
        assert!(!is_explained(1.0, 1.01, 0.9998));
        assert!(!is_explained(1.0, 1.0f32.next_up(), 1.0));
        assert!(is_explained(1e-7, -300.0, 2e-4));
    }
}
