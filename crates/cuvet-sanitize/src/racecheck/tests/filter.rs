//! Holds the fast pass's filters against the model: on random kernels they must let every finding through.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

/// Sets `%q` for all threads, one warp, one lane of each warp, one thread or one block.
fn some_threads() -> impl Strategy<Value = &'static str> {
    select(
        &[
            "setp.eq.u32 %q, 0, 0;",
            "setp.eq.u32 %q, 0, 0;",
            "setp.lt.u32 %q, %t, 32;",
            "and.b32 %r5, %t, 31; setp.eq.u32 %q, %r5, 1;",
            "setp.eq.u32 %q, %t, 0;",
            "setp.eq.u32 %q, %t, 33;",
            "setp.eq.u32 %q, %b, 1;",
        ][..],
    )
}

/// Sets `%r2` and `%a` to an element of this size in shared and in global memory. Mostly that is the thread's own, or a
/// neighbour's, so that many kernels have no race or a single one.
fn element(bytes: u32) -> impl Strategy<Value = String> {
    let index = prop_oneof![
        6 => Just("mov.u32 %r2, %t;"),
        1 => Just("xor.b32 %r2, %t, 1;"),
        1 => Just("xor.b32 %r2, %t, 32;"),
        1 => Just("mov.u32 %r2, 1;"),
    ];
    (index, select(&[2048, 2048, 2048, 0][..]), select(vec![bytes, bytes.max(4)])).prop_map(
        |(index, by_block, stride)| {
            format!(
                "{index} mul.lo.u32 %r2, %r2, {stride}; mad.lo.u32 %r3, %b, {by_block}, %r2; cvt.u64.u32 %a, %r3; \
             add.u64 %a, %a, %g; add.u32 %r2, %r2, %s;"
            )
        },
    )
}

fn access() -> impl Strategy<Value = String> {
    let kinds: &[(u32, &str)] = &[
        (4, "ld.shared.u32 %r1, [%r2];"),
        (4, "st.shared.u32 [%r2], %r6;"),
        (4, "st.shared.u32 [%r2], 7;"),
        (1, "ld.shared.u8 %r1, [%r2];"),
        (1, "st.shared.u8 [%r2], %r6;"),
        (2, "st.shared.u16 [%r2], %r6;"),
        (8, "ld.shared.u64 %d, [%r2];"),
        (4, "red.shared.add.u32 [%r2], 1;"),
        (4, "cp.async.ca.shared.global [%r2], [%a], 4;"),
        (4, "ld.global.u32 %r1, [%a];"),
        (4, "ld.global.nc.u32 %r1, [%a];"),
        (4, "st.global.u32 [%a], %r6;"),
        (4, "st.global.u32 [%a], 7;"),
        (1, "st.global.u8 [%a], %r6;"),
        (2, "ld.global.u16 %r1, [%a];"),
        (4, "red.global.add.u32 [%a], 1;"),
        (4, "red.global.cta.add.u32 [%a], 1;"),
    ];
    select(kinds).prop_flat_map(|(bytes, access)| {
        (element(bytes), some_threads()).prop_map(move |(element, threads)| {
            format!("{element} {threads} mad.lo.u32 %r6, %r6, 5, %t; add.u32 %r6, %r6, %b; @%q {access}")
        })
    })
}

fn synchronization() -> impl Strategy<Value = String> {
    let all: &[&str] = &[
        "bar.sync 0;",
        "bar.sync 0;",
        "bar.warp.sync -1;",
        "setp.lt.u32 %q, %t, 16; @%q bar.warp.sync 0xffff;",
        "setp.lt.u32 %q, %t, 32; @%q bar.arrive 1, 64; @!%q bar.sync 1, 64;",
        "shfl.sync.idx.b32 %r4, %t, 0, 31, -1;",
        "cp.async.commit_group;",
        "cp.async.wait_group 1;",
        "cp.async.wait_all;",
        "setp.lt.u32 %q, %t, 40; @%q cp.async.wait_all;",
    ];
    select(all).prop_map(String::from)
}

#[test]
fn the_filters_hide_nothing_that_the_model_finds() {
    let config =
        ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let statements = prop::collection::vec(prop_oneof![3 => access(), 2 => synchronization()], 2..9);
    let (racy, spared) = (Cell::new(0), Cell::new(0));
    let check = |(statements, is_other_order): (Vec<String>, bool)| {
        // The same named barrier may not be arrived at twice before it completes.
        let body = statements.join("\n").replace("@!%q bar.sync 1, 64;", "@!%q bar.sync 1, 64; SPLIT");
        let body = body.split("SPLIT").zip(1..).map(|(part, number)| part.replace(" 1, 64", &format!(" {number}, 64")));
        let body: String = body.collect();
        let schedule = Schedule { warp_by_warp: is_other_order, backward: is_other_order, ..Schedule::default() };
        let found = |filter| {
            let (findings, _, replays) = Run { filter, schedule, ..Run::new(2, 64) }.check(&body);
            let lines = |finding: &Finding| finding.locations.iter().map(|place| place.line).collect::<Vec<_>>();
            let mut found: Vec<_> = findings.iter().map(|one| (one.message.clone(), lines(one))).collect();
            found.sort();
            (found, replays)
        };
        let (all, _) = found(Filter::None);
        racy.set(racy.get() + u32::from(!all.is_empty()));
        for filter in [Filter::Coarse, Filter::ByWarp] {
            let (passed, replays) = found(filter);
            spared.set(spared.get() + u32::from(replays == 0));
            prop_assert_eq!(&passed, &all, "{:?} on\n{}", filter, body);
        }
        Ok(())
    };
    TestRunner::new(config).run(&(statements, any::<bool>()), check).unwrap_or_else(|failure| panic!("{failure}"));
    assert!(racy.get() > 300 && spared.get() > 600, "{racy:?} kernels race, and {spared:?} runs need no replay");
}
