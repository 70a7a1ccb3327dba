//! Runs a scene of `scenes.cu` against a backend that only takes notes.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cuvet_debuginfo::CallSite;
use cuvet_device::{Event, EventKind, Gpu, Launch, StreamPosition};
use cuvet_host::{Backend, LaunchOutcome, Libraries, Options};
use cuvet_toolchain::{Build, BuildRequest, Home, Toolchain};
use parking_lot::Mutex;

static LIBRARIES: LazyLock<Libraries> =
    LazyLock::new(|| Libraries::install(&Home::from_env().unwrap().folder("guest").unwrap()).unwrap());
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("nvcc@13.0"));

pub(crate) fn build(with: &str) -> PathBuf {
    let toolchain = Toolchain::resolve(&Home::from_env().unwrap(), Some(with)).unwrap();
    let sources = ["scenes.cu", "other.cu"].map(|name| Path::new("tests/served").join(name)).into();
    let build = Build::new(&toolchain, &BuildRequest { sources, ..BuildRequest::default() }).unwrap();
    build.program(&LIBRARIES.stubs(toolchain.cuda_major()).unwrap()).unwrap().path
}

#[derive(Default)]
struct Notes {
    launches: Mutex<Vec<Launch>>,
    events: Mutex<Vec<Event>>,
}

impl Backend for Notes {
    fn launch(&self, launch: &Launch) -> LaunchOutcome {
        while launch.kernel.contains("endless") && !launch.cancel.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.launches.lock().push(launch.clone());
        LaunchOutcome::default()
    }

    fn event(&self, event: Event) {
        self.events.lock().push(event);
    }

    /// Claims everything but the first 40 bytes of each allocation.
    fn unclaimed(&self, _: u32, allocation: u64, address: u64, _: bool) -> Range<u64> {
        if address < allocation + 40 { 0..allocation + 40 } else { address..address }
    }

    fn is_all_awaited(&self, _: u32) -> bool {
        let events = self.events.lock();
        let is_news = |event: &&Event| matches!(event.kind, EventKind::Issued { .. } | EventKind::Awaited { .. });
        events.iter().rfind(is_news).is_none_or(|last| matches!(last.kind, EventKind::Awaited { .. }))
    }
}

pub(crate) struct Played {
    pub(crate) status: ExitStatus,
    pub(crate) launches: Vec<Launch>,
    pub(crate) events: Vec<Event>,
}

pub(crate) fn play(scene: &str) -> Played {
    play_with(scene, |_| {})
}

pub(crate) fn play_with(scene: &str, adjust: impl FnOnce(&mut Options)) -> Played {
    play_program(&PROGRAM, scene, adjust)
}

pub(crate) fn play_program(program: &Path, scene: &str, adjust: impl FnOnce(&mut Options)) -> Played {
    let assemble = Arc::new(|_: &str| Err("the program has its cubins".into()));
    let mut options = Options::new(Gpu::for_sm(90).unwrap(), LIBRARIES.clone(), assemble);
    options.watch_host = true;
    adjust(&mut options);
    let (mut command, notes) = (Command::new(program), Arc::new(Notes::default()));
    command.arg(scene);
    let status = cuvet_host::serve(command, options, notes.clone()).unwrap().status;
    let (launches, events) = (notes.launches.lock().clone(), notes.events.lock().clone());
    let last = events.iter().rfind(|event| !matches!(event.kind, EventKind::Withheld { .. }));
    assert!(matches!(last.unwrap().kind, EventKind::ProcessEnded));
    assert!(!events.iter().any(|event| matches!(event.kind, EventKind::Internal { .. })), "{events:?}");
    Played { status, launches, events }
}

/// The name that the comment on the site's line gives it.
pub(crate) fn name_of(site: &CallSite) -> &'static str {
    let line = include_str!("scenes.cu").lines().nth(site.source_lines().next().unwrap().line as usize - 1).unwrap();
    line.split_once("// ").map_or(line, |(_, name)| name)
}

impl Played {
    /// What `pick` makes of each event that it wants, with the name of the event's line.
    pub(crate) fn seen<T>(&self, pick: impl Fn(&EventKind) -> Option<T>) -> Vec<(&'static str, T)> {
        self.events.iter().filter_map(|event| pick(&event.kind).map(|value| (name_of(&event.site), value))).collect()
    }

    /// Whether the events put one kernel before another.
    pub(crate) fn precedes(&self, earlier: &str, later: &str) -> bool {
        let place = |name| self.launches.iter().find(|launch| launch.kernel.contains(name)).unwrap().at;
        self.leads(place(earlier), place(later))
    }

    fn leads(&self, from: StreamPosition, to: StreamPosition) -> bool {
        let covers = |first: StreamPosition, second: StreamPosition| {
            first.stream == second.stream && first.position <= second.position
        };
        let is_issue = |event: &Event| matches!(event.kind, EventKind::Issued { at, .. } if at == to);
        let until_issued = self.events.iter().position(is_issue).map_or(0, |index| index + 1);
        covers(from, to)
            || self.events[..until_issued].iter().any(|event| match &event.kind {
                EventKind::Issued { at, after, .. } => {
                    covers(*at, to) && after.iter().any(|&point| self.leads(from, point))
                }
                EventKind::Awaited { points } => points.iter().any(|&point| self.leads(from, point)),
                _ => false,
            })
    }
}
