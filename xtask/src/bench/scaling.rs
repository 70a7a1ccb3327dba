//! How time and memory follow the memory that a program touches.

use anyhow::Result;

use super::timing::{Bench, CHECK, PTX, REPEATS, SANITIZE, figure, timed};

/// Seconds, and cuvet's peak megabytes, of the quickest run. A virtual machine may be slow to get memory that it has not
/// used of late, so the first is often far slower.
fn cost(bench: &Bench, mode: &[&str], megabytes: u32) -> Result<(f64, f64)> {
    let mut best = (f64::MAX, 0.0);
    for _ in 0..REPEATS {
        let (output, seconds) = timed(bench.cuvet(mode, "footprint").args(["--", &megabytes.to_string()]))?;
        if seconds < best.0 {
            best = (seconds, figure(&output, "peak_megabytes")?);
        }
    }
    Ok(best)
}

pub(super) fn growth(bench: &Bench) -> Result<()> {
    for (name, mode) in [("run", PTX), ("run --sanitize", SANITIZE), ("check", CHECK)] {
        let (small, large) = (cost(bench, mode, 100)?, cost(bench, mode, 1000)?);
        let (time, memory) = (large.0 / small.0, large.1 / small.1);
        println!("at 10 times the size, `{name}` takes {time:.1} times as long and {memory:.1} times the memory");
    }
    Ok(())
}

/// What the sanitizers add to cuvet's peak memory.
pub(super) fn sanitizers(bench: &Bench) -> Result<()> {
    for megabytes in [100, 1000] {
        let added = cost(bench, SANITIZE, megabytes)?.1 - cost(bench, PTX, megabytes)?.1;
        println!("with {megabytes} MB touched, --sanitize adds {:.2} times that", added / f64::from(megabytes));
    }
    Ok(())
}
