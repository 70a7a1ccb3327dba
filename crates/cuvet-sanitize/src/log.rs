//! Collects what observers see, and makes findings of it once the run is over.

use std::cmp::Reverse;
use std::path::PathBuf;

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::{Access, Op};
use cuvet_report::{Finding, Location, Rule, Severity};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::LaunchContext;
use crate::order::Distance;
use crate::suppress::{Reach, Suppression};

pub(crate) struct RawFinding {
    pub(crate) rule: Rule,
    /// A predicate whose subject is the kernel.
    pub(crate) what: String,
    /// With their labels, the main one first.
    pub(crate) sites: Vec<(Site, String)>,
    /// Stands in for the main site's line.
    pub(crate) location: Option<Location>,
    pub(crate) notes: Vec<String>,
    /// The global memory that it concerns.
    pub(crate) address: Option<u64>,
    pub(crate) suppression: Option<Suppression>,
    /// It is a race of a kind that libraries rely on, and that a functor seldom has.
    pub(crate) is_librarys_habit: bool,
    pub(crate) is_warning: bool,
    /// In place of the rule's own.
    pub(crate) advice: Option<String>,
    /// An earlier write to the same word by the main site's thread, which shows that storage is being used again.
    pub(crate) earlier: Option<Site>,
}

impl RawFinding {
    pub(crate) fn new(rule: Rule, what: impl Into<String>, site: Site, label: impl Into<String>) -> Self {
        let (what, sites) = (what.into(), vec![(site, label.into())]);
        let (location, notes, address, suppression, is_librarys_habit, is_warning, advice, earlier) =
            Default::default();
        RawFinding {
            rule,
            what,
            sites,
            location,
            notes,
            address,
            suppression,
            is_librarys_habit,
            is_warning,
            advice,
            earlier,
        }
    }

    pub(crate) fn and(mut self, site: Site, label: impl Into<String>) -> Self {
        self.sites.push((site, label.into()));
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Lets a library whose code it is in suppress it.
    pub(crate) fn suppressible(self, reach: Reach) -> Self {
        let rule = self.rule;
        self.suppressible_as(rule, reach)
    }

    /// The same, for a library that suppresses `rule`.
    pub(crate) fn suppressible_as(self, rule: Rule, reach: Reach) -> Self {
        RawFinding { suppression: Some(Suppression { rule, reach }), ..self }
    }

    pub(crate) fn about(self, address: u64) -> Self {
        RawFinding { address: Some(address), ..self }
    }
}

/// A rule, an instruction with the call that it is in, and whatever else tells two findings apart.
type Key = (Rule, CodePoint, Option<CodePoint>, u64);

/// Of repeats, the lowest is kept: the widest race, whose remedy serves for all, and then that of the lowest block, so
/// that the report does not depend on timing.
type Rank = (Reverse<Distance>, u64);

#[derive(Default)]
pub(crate) struct Log(Mutex<FxHashMap<Key, Entry>>);

struct Entry {
    /// How many findings were known before this one.
    order: usize,
    count: u64,
    rank: Rank,
    raw: RawFinding,
}

impl Log {
    #[cold]
    pub(crate) fn add(
        &self,
        rule: Rule,
        cx: &InstrContext,
        lane: usize,
        variant: u64,
        describe: impl FnOnce() -> RawFinding,
    ) {
        self.count(
            (rule, cx.point(), cx.caller(), variant),
            (Reverse(Distance::Lanes), cx.thread(lane).block),
            1,
            describe,
        );
    }

    /// For what shows only after its instruction has run.
    pub(crate) fn add_at(&self, raw: RawFinding, variant: u64) {
        let Site { thread, stack } = &raw.sites[0].0;
        self.count(
            (raw.rule, stack[0], stack.get(1).copied(), variant),
            (Reverse(Distance::Lanes), thread.block),
            1,
            || raw,
        );
    }

    pub(crate) fn absorb(&self, other: Log) {
        for (key, Entry { count, raw, rank, .. }) in other.into_sorted() {
            self.count(key, rank, count, || raw);
        }
    }

    pub(crate) fn count(&self, key: Key, rank: Rank, count: u64, describe: impl FnOnce() -> RawFinding) {
        let entries = &mut *self.0.lock();
        let order = entries.len();
        match entries.get_mut(&key) {
            None => _ = entries.insert(key, Entry { order, count, rank, raw: describe() }),
            Some(entry) => {
                entry.count += count;
                if rank < entry.rank {
                    (entry.rank, entry.raw) = (rank, describe());
                }
            }
        }
    }

    pub(crate) fn has_error(&self, context: &LaunchContext) -> bool {
        self.0.lock().values().any(|entry| !entry.raw.is_warning && !context.suppress(&entry.raw))
    }

    pub(crate) fn retain(&self, keep: impl Fn(&RawFinding) -> bool) {
        self.0.lock().retain(|_, entry| keep(&entry.raw));
    }

    fn into_sorted(self) -> Vec<(Key, Entry)> {
        let mut entries: Vec<(Key, Entry)> = self.0.into_inner().into_iter().collect();
        entries.sort_by_key(|(_, entry)| (entry.raw.is_warning, entry.rank, entry.order));
        entries
    }

    /// Races between the same two lines are one finding, whichever came first.
    pub(crate) fn findings(self, context: &LaunchContext) -> Vec<Finding> {
        let mut findings: Vec<(Option<Cause>, Finding)> = Vec::new();
        for (_, entry) in self.into_sorted().into_iter().filter(|(_, entry)| !context.suppress(&entry.raw)) {
            let (cause, finding) = context.finding(entry.raw);
            match findings.iter_mut().find(|earlier| cause.is_some() && earlier.0 == cause) {
                Some((_, earlier)) => earlier.count += entry.count,
                None => findings.push((cause, Finding { count: entry.count, ..finding })),
            }
        }
        findings.into_iter().map(|(_, finding)| finding).collect()
    }
}

/// A race's rule and its two lines, in order.
type Cause = (Rule, [(PathBuf, u32); 2]);

/// Puts first the line that the user has to change. A race in one line of a header, such as an `operator+=`, or between
/// two calls into headers, is the doing of the calls.
fn lead_with_callers(stacks: &mut [Vec<Location>]) {
    let line = |place: &Location| (place.file.clone(), place.line);
    let in_headers =
        |stack: &Vec<Location>| stack.iter().take_while(|one| one.file != stack[stack.len() - 1].file).count();
    let [a, b] = &*stacks else { return };
    let (inner, outer) =
        ([a, b].map(|one| one.first().map(line)), [a, b].map(|one| one.get(in_headers(one)).map(line)));
    if inner[0] == inner[1] || outer[0] != outer[1] {
        for stack in stacks {
            let depth = in_headers(stack);
            stack[..depth].iter_mut().for_each(|callee| callee.label = Some("the access is here".into()));
            stack.rotate_left(depth);
        }
    }
}

impl LaunchContext<'_> {
    fn finding(&self, raw: RawFinding) -> (Option<Cause>, Finding) {
        let mut finding = raw.rule.error(format!("{} {}", self.name, raw.what));
        if raw.is_warning {
            finding.severity = Severity::Warning;
        }
        let mut stacks: Vec<Vec<Location>> = raw.sites.iter().map(|(site, _)| self.lines.shown(site)).collect();
        let is_race = matches!(raw.rule, Rule::SharedRace | Rule::GlobalRace | Rule::ProxyFence);
        if is_race {
            lead_with_callers(&mut stacks);
        }
        let mut heads: Vec<_> =
            stacks.iter().filter_map(|stack| stack.first()).map(|head| (head.file.clone(), head.line)).collect();
        heads.sort();
        let cause = heads.try_into().ok().filter(|_| is_race).map(|heads| (raw.rule, heads));
        let mut callers = Vec::new();
        for (index, ((site, label), stack)) in raw.sites.iter().zip(stacks).enumerate() {
            let mut shown = stack.into_iter();
            let first = shown.next();
            match raw.location.clone().filter(|exact| index == 0 && self.lines.is_users(&exact.file)).or(first) {
                Some(location) => finding.locations.push(location.with_label(label)),
                None => finding.notes.push(format!("{label}: {}", self.kernel.origin(site.stack[0]).text)),
            }
            callers.extend(shown.filter(|caller| !callers.contains(caller)).take(2).collect::<Vec<_>>());
        }
        finding.locations.extend(callers);
        if finding.locations.is_empty() {
            finding.locations.extend(self.launch_location().map(|location| location.with_label("launched here")));
        }
        finding.notes.push(format!("{}, launch {}", self.who(raw.sites[0].0.thread), self.launch.number));
        finding.notes.extend(raw.notes);
        finding.notes.extend(raw.address.and_then(|address| self.shadow.whereabouts(address)));
        match raw.advice {
            Some(advice) => (cause, finding.with_note(format!("help: {advice}"))),
            None => (cause, raw.rule.advise(finding)),
        }
    }
}

/// The access of a load, store or atomic, and what it does to memory.
pub(crate) fn access_of(op: &Op) -> Option<(&Access, &'static str)> {
    match op {
        Op::Load(access) => Some((access, "reads")),
        Op::Store(access) => Some((access, "writes")),
        Op::Atomic(access, _) => Some((access, "updates")),
        _ => None,
    }
}

pub(crate) fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
