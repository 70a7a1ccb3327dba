//! The eight kernels that also exist in plain C and in OpenCL.

use std::cell::OnceCell;
use std::process::Command;

use anyhow::{Context, Result};

use super::opencl::{Peer, Peers};
use super::timing::{Bench, CHECK, PTX, SANITIZE, SASS, Time, best, table};

pub(super) const KERNELS: [&str; 8] =
    ["saxpy", "sgemm", "reduce", "stencil", "histogram", "mandelbrot", "nbody", "gather"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Plain,
    Ptx,
    Sass,
    Sanitize,
    Check,
    TwoThreads,
    Avx2,
    Peer(Peer),
}

/// A name, a title, and the two times of which it is the ratio.
const COLUMNS: [(&str, &str, Mode, Mode); 8] = [
    ("ptx", "ptx / C", Mode::Ptx, Mode::Plain),
    ("sass", "sass / C", Mode::Sass, Mode::Plain),
    ("sanitize", "sanitize / ptx", Mode::Sanitize, Mode::Ptx),
    ("check", "check / ptx", Mode::Check, Mode::Ptx),
    ("two-threads", "two threads / one", Mode::TwoThreads, Mode::Ptx),
    ("avx2", "AVX2 / widest", Mode::Avx2, Mode::Ptx),
    ("pocl", "ptx / PoCL", Mode::Ptx, Mode::Peer(Peer::Pocl)),
    ("oclgrind", "Oclgrind / sanitize", Mode::Peer(Peer::Oclgrind), Mode::Sanitize),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    COLUMNS.iter().map(|column| column.0)
}

/// One kernel, of which each mode is timed once.
struct Kernel<'a> {
    bench: &'a Bench,
    peers: &'a Peers<'a>,
    name: &'a str,
    checksum: String,
    times: Vec<(Mode, Time)>,
}

impl Kernel<'_> {
    fn time(&mut self, mode: Mode) -> Result<Time> {
        if let Some(known) = self.times.iter().find(|known| known.0 == mode) {
            return Ok(known.1);
        }
        let (bench, name) = (self.bench, self.name);
        let mut command = match mode {
            Mode::Plain => Command::new(bench.build(name, &[])?),
            Mode::Ptx | Mode::Avx2 => bench.cuvet(PTX, name),
            Mode::Sass => bench.cuvet(SASS, name),
            Mode::Sanitize => bench.cuvet(SANITIZE, name),
            Mode::Check => bench.cuvet(CHECK, name),
            Mode::TwoThreads => bench.cuvet(&["run", "--threads", "2"], name),
            Mode::Peer(peer) => return self.peers.time(peer, name, &self.checksum),
        };
        let mut time = best(command.envs((mode == Mode::Avx2).then_some(("CUVET_SIMD", "avx2"))), &self.checksum)?;
        if mode == Mode::Check {
            // Checking may go on after the program's clock has stopped, so it is charged all the wall time that it adds.
            let ptx = self.time(Mode::Ptx)?;
            time.kernel = time.kernel.max(ptx.kernel + time.wall - ptx.wall);
        }
        self.times.push((mode, time));
        Ok(time)
    }
}

pub(super) fn run(bench: &Bench, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let peers = Peers { bench, runner: OnceCell::new() };
    let is_here = |mode: Mode| if let Mode::Peer(peer) = mode { peers.is_installed(peer) } else { true };
    let columns: Vec<_> =
        COLUMNS.iter().filter(|column| is_wanted(column.0) && is_here(column.2) && is_here(column.3)).collect();
    if columns.is_empty() {
        return Ok(());
    }
    let ratios = |name: &str| {
        let path = bench.folder.join(name).with_extension("expected");
        let checksum = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut kernel = Kernel { bench, peers: &peers, name, checksum, times: Vec::new() };
        columns.iter().map(|column| Ok(kernel.time(column.2)?.kernel / kernel.time(column.3)?.kernel)).collect()
    };
    let titles: Vec<&str> = columns.iter().map(|column| column.1).collect();
    table(&titles, KERNELS.into_iter().map(|name| (name, ratios(name))))
}
