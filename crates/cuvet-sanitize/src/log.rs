//! Collects what observers see, and makes findings of it once the run is over.

use std::path::Path;
use std::sync::Arc;

use cuvet_debuginfo::{CallSite, is_kokkos, is_users};
use cuvet_device::Launch;
use cuvet_engine::{CodePoint, InstrContext, Kernel, Site};
use cuvet_ir::{Access, Op, ThreadId};
use cuvet_report::{Finding, Location, Rule};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Plans, ProcessShadow};

/// Gives a kernel's instructions their source lines. It may have to compile something first.
pub trait Lines: Send + Sync {
    /// Every line that led to `site`, innermost first.
    fn stack(&self, site: &Site) -> Vec<Location>;

    /// Those of them that a report shows.
    fn shown(&self, site: &Site) -> Vec<Location>;
}

/// One launch, in one form of PTX.
pub struct LaunchContext<'a> {
    pub launch: &'a Launch,
    pub kernel: &'a Kernel,
    /// What the kernel was lowered from.
    pub modules: &'a [Arc<cuvet_ptx::Module>],
    /// As a report gives it.
    pub name: &'a str,
    pub lines: Arc<dyn Lines>,
    pub shadow: &'a ProcessShadow,
    pub plans: &'a Plans,
}

/// When a defect is taken for a library's idiom, and not reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Suppression {
    Never,
    /// If its main instruction is not in a file of the user's.
    InHeader,
    /// If its main instruction is a library's, or is in a functor that a library hands what it read at the second.
    InLibrary,
    /// If all its instructions are a library's, reached from one line of the user's.
    InOneLibraryCall,
    /// As that, or if the optimiser has merged one of them from several lines.
    MergedCode,
}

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
    pub(crate) suppression: Suppression,
}

impl RawFinding {
    pub(crate) fn new(rule: Rule, what: impl Into<String>, site: Site, label: impl Into<String>) -> Self {
        let (what, sites) = (what.into(), vec![(site, label.into())]);
        RawFinding {
            rule,
            what,
            sites,
            location: None,
            notes: Vec::new(),
            address: None,
            suppression: Suppression::Never,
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

    pub(crate) fn suppressed(self, suppression: Suppression) -> Self {
        RawFinding { suppression, ..self }
    }

    pub(crate) fn about(self, address: u64) -> Self {
        RawFinding { address: Some(address), ..self }
    }
}

/// A rule, an instruction with the call that it is in, and whatever else tells two defects apart.
type Key = (Rule, CodePoint, Option<CodePoint>, u64);

#[derive(Default)]
pub(crate) struct Log(Mutex<FxHashMap<Key, Entry>>);

struct Entry {
    /// How many defects were known before this one.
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

    pub(crate) fn findings(self, context: &LaunchContext) -> Vec<Finding> {
        let mut entries: Vec<Entry> = self.0.into_inner().into_values().collect();
        entries.sort_by_key(|entry| (entry.raw.sites[0].0.thread.block, entry.order));
        let reported = entries.into_iter().filter(|entry| !context.is_suppressed(&entry.raw));
        reported.map(|entry| Finding { count: entry.count, ..context.finding(entry.raw) }).collect()
    }
}

impl LaunchContext<'_> {
    pub(crate) fn who(&self, thread: ThreadId) -> String {
        thread.describe(self.launch.grid, self.launch.block)
    }

    /// CUB and Thrust keep a tile that is too large for shared memory in global memory, which they pass in one way each.
    pub(crate) fn stands_in_for_shared(&self, address: u64) -> bool {
        let (launch, parameters) = (self.launch, &self.launch.facts().parameters);
        let in_cub = parameters.last().filter(|_| launch.kernel.ends_with("7vsmem_tE"));
        let parameter = in_cub.or(parameters.first().filter(|_| launch.kernel.contains("_vshmem")));
        let start = parameter.and_then(|parameter| launch.parameters.get(parameter.offset as usize..)?.first_chunk());
        let start = start.copied().map_or(0, u64::from_le_bytes);
        launch.memory.find(start).is_some_and(|memory| (start..memory.range().end).contains(&address))
    }

    fn is_suppressed(&self, raw: &RawFinding) -> bool {
        let stacks: Vec<Vec<Location>> = raw.sites.iter().map(|(site, _)| self.lines.stack(site)).collect();
        // The toolkit's other headers only wrap an instruction or a function of the maths library.
        let is_librarys = |stack: &Vec<Location>| {
            stack.iter().take_while(|line| !is_users(&line.file)).any(|line| is_library(&line.file))
        };
        let own_line = |stack: &Vec<Location>| {
            stack.iter().find(|line| is_users(&line.file)).map(|line| (line.file.clone(), line.line))
        };
        let is_one_call = || stacks.iter().all(|stack| is_librarys(stack) && own_line(stack) == own_line(&stacks[0]));
        let is_handed_on = |(used, read): (&Vec<Location>, &Vec<Location>)| {
            // clang's line tables leave out the function into which one of its own was inlined.
            let is_inlined = used.first().is_some_and(|line| !is_users(&line.file));
            let caller = used.iter().position(|line| is_library(&line.file)).or(is_inlined.then_some(0));
            caller.is_some_and(|caller| is_librarys(read) && own_line(&used[caller..].to_vec()) == own_line(read))
        };
        match raw.suppression {
            Suppression::Never => false,
            Suppression::InHeader => stacks[0].first().is_some_and(|innermost| !is_users(&innermost.file)),
            Suppression::InLibrary => {
                is_librarys(&stacks[0]) || stacks.first().zip(stacks.get(1)).is_some_and(is_handed_on)
            }
            Suppression::InOneLibraryCall => is_one_call(),
            Suppression::MergedCode => is_one_call() || stacks.iter().any(Vec::is_empty),
        }
    }

    fn finding(&self, raw: RawFinding) -> Finding {
        let mut finding = raw.rule.error(format!("{} {}", self.name, raw.what));
        let mut callers = Vec::new();
        for (index, (site, label)) in raw.sites.iter().enumerate() {
            let mut shown = self.lines.shown(site).into_iter();
            let first = shown.next();
            match raw.location.clone().filter(|exact| index == 0 && is_users(&exact.file)).or(first) {
                Some(location) => finding.locations.push(location.with_label(label)),
                None => finding.notes.push(format!("{label}: {}", self.kernel.origin(site.stack[0]).text)),
            }
            callers.extend(shown.filter(|caller| !callers.contains(caller)).take(2).collect::<Vec<_>>());
        }
        finding.locations.extend(callers);
        if finding.locations.is_empty() {
            finding
                .locations
                .extend(call_location(&self.launch.site).map(|location| location.with_label("launched here")));
        }
        finding.notes.push(format!("{}, launch {}", self.who(raw.sites[0].0.thread), self.launch.number));
        finding.notes.extend(raw.notes);
        finding.notes.extend(raw.address.and_then(|address| self.shadow.whereabouts(address)));
        raw.rule.advise(finding)
    }
}

/// CUB, Thrust, libcu++, cooperative groups or Kokkos.
fn is_library(file: &Path) -> bool {
    let within = file.to_string_lossy().rsplit_once("/include/").map_or_else(String::new, |(_, within)| within.into());
    is_kokkos(file)
        || ["cub/", "thrust/", "cuda/", "cccl/", "cooperative_groups"].iter().any(|start| within.starts_with(start))
}

/// The line of a call to the runtime.
pub fn call_location(site: &CallSite) -> Option<Location> {
    site.source_line().map(|line| Location::new(line.file, line.line).with_column(line.column.unwrap_or(0)))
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
