//! Finds threads that hand each other data through a `__restrict__` pointer.
//!
//! The qualifier promises that nothing else changes what the pointer reaches while it is in scope. Another thread's
//! pointer is something else, so a compiler may keep a value across a barrier.

use std::sync::Arc;

use cuvet_debuginfo::SourceFile;
use cuvet_engine::{CodePoint, InstrContext, Observer, Site};
use cuvet_ir::address_map::{LOCAL_WINDOW, PARAM_WINDOW, window_of};
use cuvet_ir::{Function, Instr, Op, Space, ThreadId};
use cuvet_report::{Finding, Location, Rule};
use cuvet_sanitize::Word;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::replay::Replayer;
use crate::variants::LoweredKernel;

struct Exchanges<'a> {
    replayer: &'a Replayer<'a>,
    /// The accesses whose line names such a pointer.
    restricted: FxHashSet<CodePoint>,
    writers: Mutex<FxHashMap<Word, (ThreadId, CodePoint)>>,
    /// A load, and the other thread's store that it reads.
    found: Mutex<Option<[Site; 2]>>,
}

impl Observer for Exchanges<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        let (Op::Load(access) | Op::Store(access)) = &instr.op else { return false };
        matches!(access.space, Space::Global | Space::Shared | Space::Generic)
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        if !self.restricted.contains(&cx.point()) {
            return;
        }
        let (writers, found) = (&mut *self.writers.lock(), &mut *self.found.lock());
        let is_shared = |address: &u64| ![LOCAL_WINDOW, PARAM_WINDOW].contains(&window_of(*address));
        for (lane, address) in cx.lanes().iter().filter_map(|lane| Some((lane, cx.address(lane).filter(is_shared)?))) {
            let thread = cx.thread(lane);
            let word = Word { address, ..Word::new(self.replayer.job.launch, thread.block, address) };
            if matches!(cx.instr().op, Op::Store(_)) {
                writers.insert(word, (thread, cx.point()));
            } else if let Some(&(other, point)) = writers.get(&word).filter(|writer| writer.0 != thread) {
                found.get_or_insert_with(|| [cx.site(lane), Site { thread: other, stack: vec![point] }]);
            }
        }
    }
}

/// `source` is an unoptimised build.
pub(super) fn find(replayer: &Replayer, source: &Arc<LoweredKernel>) -> Option<Finding> {
    let (job, mut restricted) = (replayer.job, FxHashSet::default());
    let (mut files, mut lines) = (FxHashMap::default(), FxHashMap::default());
    for (function, id) in source.kernel.program().functions.iter().zip(0..) {
        let accesses =
            function.code.iter().zip(0..).filter(|(instr, _)| matches!(instr.op, Op::Load(_) | Op::Store(_)));
        for (line, index) in
            accesses.filter_map(|(instr, index)| Some((function.origin_of(instr).source.as_ref()?, index)))
        {
            let file = files.entry(&line.file).or_insert_with(|| SourceFile::read((*line.file).as_ref()));
            let uses_it = || file.as_ref().is_some_and(|file| file.uses_restrict_pointer(line.line));
            if *lines.entry((&line.file, line.line)).or_insert_with(uses_it) {
                restricted.insert(CodePoint { function: cuvet_ir::FunctionId(id), index });
            }
        }
    }
    let restricted = Some(restricted).filter(|all| !all.is_empty())?;
    let exchanges = Exchanges { replayer, restricted, writers: Mutex::default(), found: Mutex::default() };
    replayer.replay_with(source, &replayer.schedule, Some(&exchanges)).ok()?;
    let [load, store] = exchanges.found.into_inner()?;
    let place = |site: &Site, label: &str| -> Option<Location> {
        Some(job.variants.locations(source, site).into_iter().next()?.with_label(label))
    };
    let message = format!("the threads of {} exchange data through a __restrict__ pointer", job.name());
    let finding = Rule::RestrictAliasing.error(message).at(place(&load, "one thread reads here"));
    let finding = finding.at(place(&store, "what another wrote here")).with_note(job.who(load.thread));
    let why =
        "the compiler takes it that no other thread changes that memory, and the kernel is right without the keyword";
    Some(finding.with_note(why).with_note("help: remove __restrict__ from this pointer"))
}
