//! Finds an index that leaves its array and stays in the object: in the next member of a struct, or the next row.
//!
//! It watches a build with clang's `array-bounds` checks. Those allow `&a[N]`, so such a pointer is followed into the
//! access or the call that it is made for.
//! A struct's last array may grow if it is declared with at most one element.

use std::sync::OnceLock;

use cuvet_device::memory::View;
use cuvet_engine::{CodePoint, InstrContext, Observer, Site};
use cuvet_ir::address_map::{LOCAL_WINDOW, SHARED_WINDOW, window_of};
use cuvet_ir::pure::{IntOp, LongOp};
use cuvet_ir::{Function, FunctionId, Instr, Op, Program, Reg, ThreadId};
use cuvet_report::{Finding, Rule};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::LaunchContext;
use crate::initcheck::accesses_at_fixed_places;
use crate::log::{Log, RawFinding, access_of};
use crate::one_thread::OneThread;
use crate::suppress::Reach;
use crate::undefined::{Type, location};

const HOOK: &str = "__ubsan_handle_out_of_bounds";

/// One of clang's checks: a comparison, a jump past the hook, and the code that makes the element's address.
struct Check {
    /// The address of its description.
    data: u64,
    hook: u32,
    /// With the limit that it holds the index against.
    comparison: Option<(u32, u32)>,
    element: Option<u32>,
    /// That address is used at once, as in `a[i]++`, for which clang allows the end too.
    is_accessed: bool,
    /// The array's length, once its description has been read.
    count: OnceLock<Option<u64>>,
}

/// A thread whose index is past the end.
struct Overrun {
    check: usize,
    site: Site,
    index: i128,
    /// It has only taken the address of the end.
    is_allowed: bool,
    address: Option<u64>,
    /// The depth of the call that was handed the address.
    callee: Option<u32>,
}

/// For a replay on one host thread.
pub struct Subscripts<'a> {
    context: &'a LaunchContext<'a>,
    checks: Vec<(FunctionId, Check)>,
    by_point: FxHashMap<CodePoint, usize>,
    /// The addresses of those instructions, and of those that make an element's address.
    parts: FxHashSet<usize>,
    /// Likewise, of the accesses at fixed places of a frame, which no varying index has led to.
    fixed_accesses: FxHashSet<usize>,
    /// Whether any struct has an array of this many elements.
    may_be_member: &'a (dyn Fn(u64) -> bool + Sync),
    overruns: OneThread<FxHashMap<ThreadId, Overrun>>,
    log: Log,
}

fn registers(instr: &Instr) -> impl Iterator<Item = Reg> + '_ {
    instr.src.iter().filter_map(|src| src.reg())
}

fn check_at(function: &Function, hook: usize) -> Option<Check> {
    let code = &function.code;
    let jump = code[..hook].iter().rposition(|instr| instr.guard.is_some())?;
    let later = &function.object_uses[function.object_uses.partition_point(|used| used.origin < code[jump].origin)..];
    let data = later.first().filter(|used| used.origin <= code[hook].origin)?.object.address;
    let writer = |reg: Reg| code[..jump].iter().rposition(|instr| instr.dst.contains(&reg));
    let sources = |reg: Reg| writer(reg).into_iter().flat_map(|at| registers(&code[at]));
    let comparison = std::iter::successors(writer(code[jump].guard?.reg), |&at| writer(registers(&code[at]).next()?))
        .take_while(|&at| code[at].origin + 1 == code[jump].origin)
        .find_map(|at| Some((at, code[at].src.get(code[at].src.len() / 2)?.imm().filter(|_| code[at].src.len() > 1)?)));
    // The index is widened once for the comparison, and once more for the address.
    let mut index: Vec<Reg> = comparison.iter().flat_map(|&(at, _)| registers(&code[at]).next()).collect();
    index.extend(index.iter().flat_map(|&reg| sources(reg)).collect::<Vec<_>>());
    let start = code[jump].op.targets().next()?.0 as usize;
    let block = code.iter().enumerate().skip(start).take_while(|(_, instr)| !instr.op.ends_basic_block());
    let element = block.into_iter().find(|(_, instr)| {
        let is_indexed = registers(instr).any(|reg| index.contains(&reg));
        index.extend(instr.dst.iter().filter(|_| is_indexed));
        let is_sum = instr.op == Op::Pure(LongOp::Add.into());
        if comparison.is_some() { is_indexed && is_sum } else { is_sum || access_of(&instr.op).is_some() }
    });
    let is_accessed = element.is_some_and(|(at, sum)| {
        let mut rest = code[at + 1..].iter().take_while(|instr| !instr.op.ends_basic_block());
        let mut copies: Vec<Reg> = sum.dst.first().copied().into_iter().collect();
        rest.any(|instr| {
            let reads_it = instr.src.first().and_then(|src| src.reg()).is_some_and(|reg| copies.contains(&reg));
            copies.extend(instr.dst.iter().filter(|_| reads_it && instr.op == Op::Pure(IntOp::Move.into())));
            reads_it && access_of(&instr.op).is_some()
        })
    });
    let comparison = comparison.map(|(at, limit)| (at as u32, limit));
    let element = element.map(|(at, _)| at as u32);
    Some(Check { data, hook: hook as u32, comparison, element, is_accessed, count: OnceLock::new() })
}

fn checks_of(program: &Program) -> Vec<(FunctionId, Check)> {
    let mut checks = Vec::new();
    for (function, id) in program.functions.iter().zip((0..).map(FunctionId)) {
        let is_hook = |&at: &usize| matches!(&function.code[at].op, Op::Hook(name) if name.starts_with(HOOK));
        checks
            .extend((0..function.code.len()).filter(is_hook).filter_map(|hook| Some((id, check_at(function, hook)?))));
    }
    checks
}

impl Check {
    /// The array's length, if the comparison lets that index through.
    fn allowed_end(&self, view: View) -> Option<u32> {
        let end = self.comparison?.1.wrapping_sub(1);
        let read_count = || split_dimension(&Type::at(view, self.data + 16).name).map(|(_, count)| count);
        (*self.count.get_or_init(read_count) == Some(end.into())).then_some(end)
    }
}

/// The comparisons that let the index of an array's end through, each with that index.
pub(crate) fn allowed_ends(context: &LaunchContext) -> FxHashMap<CodePoint, u32> {
    let view = View::Real(&context.launch.memory);
    let end = |(function, check): (FunctionId, Check)| {
        Some((CodePoint { function, index: check.comparison?.0 }, check.allowed_end(view)?))
    };
    checks_of(context.kernel.program()).into_iter().filter_map(end).collect()
}

/// An array type's name without its first dimension, and that dimension.
fn split_dimension(name: &str) -> Option<(String, u64)> {
    let name = plain_type(name);
    let (element, rest) = name.split_once('[')?;
    let (count, inner) = rest.split_once(']')?;
    Some((format!("{element}{inner}"), count.parse().ok()?))
}

impl<'a> Subscripts<'a> {
    /// `None` if the build has no such checks.
    pub fn new(context: &'a LaunchContext<'a>, may_be_member: &'a (dyn Fn(u64) -> bool + Sync)) -> Option<Self> {
        let (checks, mut by_point) = (checks_of(context.kernel.program()), FxHashMap::default());
        for (number, (function, check)) in checks.iter().enumerate() {
            let points = [Some(check.hook), check.comparison.map(|(at, _)| at)].into_iter().flatten();
            by_point.extend(points.map(|index| (CodePoint { function: *function, index }, number)));
        }
        let elements: FxHashSet<_> = checks.iter().map(|(function, check)| (*function, check.element)).collect();
        let sums = elements.iter().filter_map(|&(function, index)| Some(CodePoint { function, index: index? }));
        let parts = by_point.keys().copied().chain(sums);
        let parts = parts.map(|point| std::ptr::from_ref(context.kernel.instr(point)).addr()).collect();
        let mut fixed_accesses = FxHashSet::default();
        for (function, id) in context.kernel.program().functions.iter().zip(0..).filter(|_| !checks.is_empty()) {
            let fixed = accesses_at_fixed_places(function, id == 0);
            let others = fixed.filter(|&index| !elements.contains(&(FunctionId(id), Some(index as u32))));
            fixed_accesses.extend(others.map(|index| std::ptr::from_ref(&function.code[index]).addr()));
        }
        let (overruns, log) = Default::default();
        (!checks.is_empty()).then_some(Self {
            context,
            checks,
            by_point,
            parts,
            fixed_accesses,
            may_be_member,
            overruns,
            log,
        })
    }

    pub fn finish(self) -> Vec<Finding> {
        self.log.findings(self.context)
    }

    fn begin(&self, cx: &mut InstrContext, number: usize) {
        let check = &self.checks[number].1;
        let is_hook = cx.point().index == check.hook;
        let end = check.allowed_end(cx.view());
        if !is_hook && end.is_none_or(|end| cx.source_bounds(0).1 < end as i32) {
            return;
        }
        let index_type = is_hook.then(|| Type::at(cx.view(), check.data + 24));
        for lane in cx.lanes().iter().filter(|&lane| is_hook || Some(cx.source(0, lane)) == end) {
            let word = |word: usize| if word < cx.instr().src.len() { u64::from(cx.source(word, lane)) } else { 0 };
            let index = index_type.as_ref().map_or(word(0).into(), |kind| kind.value(word(3) << 32 | word(2)));
            let overrun = Overrun {
                check: number,
                site: cx.site(lane),
                index,
                is_allowed: !is_hook && !check.is_accessed,
                address: None,
                callee: None,
            };
            if is_hook && check.element.is_none() {
                self.report(cx, &overrun);
            } else {
                self.overruns.with(|overruns| overruns.insert(cx.thread(lane), overrun));
            }
        }
    }

    /// Calls `keep` for each executing thread that has an overrun, and forgets those for which it is false.
    fn follow(&self, cx: &InstrContext, keep: impl Fn(&mut Overrun, usize) -> bool) {
        self.overruns.with(|overruns| {
            if overruns.is_empty() {
                return;
            }
            for lane in cx.lanes().iter() {
                if overruns.get_mut(&cx.thread(lane)).is_some_and(|overrun| !keep(overrun, lane)) {
                    overruns.remove(&cx.thread(lane));
                }
            }
        });
    }

    /// Whether the overrun is still to be followed, if `address` is what this instruction makes or touches.
    fn locate(&self, cx: &InstrContext, overrun: &mut Overrun, address: Option<u64>) -> bool {
        let (function, check) = &self.checks[overrun.check];
        if (*function, check.element) != (cx.point().function, Some(cx.point().index)) {
            return true;
        }
        overrun.address = address;
        if !overrun.is_allowed {
            self.report(cx, overrun);
        }
        overrun.is_allowed
    }

    fn report(&self, cx: &InstrContext, overrun: &Overrun) {
        let rule = match overrun.address.map(window_of) {
            Some(SHARED_WINDOW) => Rule::SharedOutOfBounds,
            Some(LOCAL_WINDOW) => Rule::LocalOutOfBounds,
            _ => Rule::OutOfBounds,
        };
        self.log.add(rule, cx, cx.lanes().first(), overrun.check as u64, || {
            let (view, (function, check)) = (cx.view(), &self.checks[overrun.check]);
            let (array, place) = (Type::at(view, check.data + 16).name, location(view, check.data));
            let plain = plain_type(&array);
            let mut outer =
                self.checks.iter().filter(|(own, other)| own == function && location(view, other.data) == place);
            let is_row = outer.any(|(_, other)| {
                split_dimension(&Type::at(view, other.data + 16).name).is_some_and(|(row, _)| row == plain)
            }) || split_dimension(&array).is_none_or(|(_, count)| !(self.may_be_member)(count));
            let what = format!("indexes past {}", if is_row { "a row of an array" } else { "an array in a struct" });
            let label = format!("the index is {}, in {array}", overrun.index);
            let raw = RawFinding::new(rule, what, overrun.site.clone(), label);
            let advice = "bound the index; to walk through a whole object, take a pointer to its start";
            // Programs do walk through a matrix from its first row, and compilers mostly let them.
            RawFinding { location: Some(place), is_warning: is_row, advice: Some(advice.into()), ..raw }
                .suppressible_as(Rule::LocalOutOfBounds, Reach::InnermostLine)
        });
    }
}

impl Observer for Subscripts<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        match &instr.op {
            Op::Hook(_) | Op::Call(_) | Op::Return => true,
            Op::Pure(_) => self.parts.contains(&std::ptr::from_ref(instr).addr()),
            op => access_of(op).is_some() && !self.fixed_accesses.contains(&std::ptr::from_ref(instr).addr()),
        }
    }

    fn watches_results(&self, instr: &Instr) -> bool {
        instr.op == Op::Pure(LongOp::Add.into())
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        if matches!(cx.instr().op, Op::Pure(_) | Op::Hook(_))
            && let Some(&number) = self.by_point.get(&cx.point())
        {
            return self.begin(cx, number);
        }
        let (cx, op) = (&*cx, &cx.instr().op);
        self.follow(cx, |overrun, lane| match op {
            Op::Call(_) if overrun.callee.is_none() => {
                let words: Vec<u64> = (0..cx.instr().src.len()).map(|word| cx.source(word, lane).into()).collect();
                overrun.callee = Some(cx.depth() + 1);
                words.windows(2).any(|pair| Some(pair[1] << 32 | pair[0]) == overrun.address)
            }
            Op::Return => overrun.callee.is_some_and(|depth| depth < cx.depth()),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) if overrun.address.is_none() => {
                self.locate(cx, overrun, cx.address(lane))
            }
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) if cx.address(lane) == overrun.address => {
                if overrun.callee.is_some() || matches!(op, Op::Atomic(..)) {
                    self.report(cx, overrun);
                }
                false
            }
            _ => true,
        });
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        if cx.instr().op == Op::Pure(LongOp::Add.into()) {
            let sum = |lane| u64::from(cx.result(1, lane)) << 32 | u64::from(cx.result(0, lane));
            self.follow(cx, |overrun, lane| self.locate(cx, overrun, Some(sum(lane))));
        }
    }
}

/// A type as clang names it, without its quotes and with any typedef resolved.
fn plain_type(name: &str) -> &str {
    name.rsplit("` (aka `").next().unwrap_or(name).trim_matches(['`', ')'])
}
