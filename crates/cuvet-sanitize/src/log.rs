//! Collects what observers see, and makes findings of it once the run is over.

use cuvet_engine::{CodePoint, InstrContext, Site};
use cuvet_ir::{Access, Op};
use cuvet_report::{Finding, Location, Rule};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::LaunchContext;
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
}

impl RawFinding {
    pub(crate) fn new(rule: Rule, what: impl Into<String>, site: Site, label: impl Into<String>) -> Self {
        let (what, sites) = (what.into(), vec![(site, label.into())]);
        RawFinding { rule, what, sites, location: None, notes: Vec::new(), address: None, suppression: None }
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

#[derive(Default)]
pub(crate) struct Log(Mutex<FxHashMap<Key, Entry>>);

struct Entry {
    /// How many findings were known before this one.
    order: usize,
    count: u64,
    raw: RawFinding,
}

impl Log {
    /// Of repeats, that of the lowest thread is kept, so that the report does not depend on timing.
    #[cold]
    pub(crate) fn add(
        &self,
        rule: Rule,
        cx: &InstrContext,
        lane: usize,
        variant: u64,
        describe: impl FnOnce() -> RawFinding,
    ) {
        let entries = &mut *self.0.lock();
        let (key, order) = ((rule, cx.point(), cx.caller(), variant), entries.len());
        match entries.get_mut(&key) {
            None => _ = entries.insert(key, Entry { order, count: 1, raw: describe() }),
            Some(entry) => {
                entry.count += 1;
                if cx.thread(lane).block < entry.raw.sites[0].0.thread.block {
                    entry.raw = describe();
                }
            }
        }
    }

    pub(crate) fn retain(&self, keep: impl Fn(&RawFinding) -> bool) {
        self.0.lock().retain(|_, entry| keep(&entry.raw));
    }

    pub(crate) fn findings(self, context: &LaunchContext) -> Vec<Finding> {
        let mut entries: Vec<Entry> = self.0.into_inner().into_values().collect();
        entries.sort_by_key(|entry| (entry.raw.sites[0].0.thread.block, entry.order));
        let reported = entries.into_iter().filter(|entry| !context.suppress(&entry.raw));
        reported.map(|entry| Finding { count: entry.count, ..context.finding(entry.raw) }).collect()
    }
}

impl LaunchContext<'_> {
    fn finding(&self, raw: RawFinding) -> Finding {
        let mut finding = raw.rule.error(format!("{} {}", self.name, raw.what));
        let mut callers = Vec::new();
        for (index, (site, label)) in raw.sites.iter().enumerate() {
            let mut shown = self.lines.shown(site).into_iter();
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
        raw.rule.advise(finding)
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
