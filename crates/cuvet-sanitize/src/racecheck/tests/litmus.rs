//! Litmus tests. The expected answers are the PTX memory model's: a warning or an error where it finds a data race.

use Answer::{Error, Fine, Warning};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    Fine,
    Warning,
    Error,
}

/// The answer must not depend on the order in which threads run, or on the filter.
#[track_caller]
fn answer(run: Run, body: &str) -> Answer {
    let answers = [(Filter::Coarse, false), (Filter::ByWarp, true), (Filter::None, false)].map(|(filter, is_other)| {
        let schedule = Schedule { backward: is_other, warp_by_warp: is_other, ..Schedule::default() };
        let findings = Run { filter, schedule, ..run }.check(body).0;
        findings.iter().map(|finding| if finding.is_error() { Error } else { Warning }).max().unwrap_or(Fine)
    });
    assert_eq!(answers, [answers[0]; 3], "{body}");
    answers[0]
}

/// Each piece of code is run by the block or thread whose `index` has that value.
fn roles(index: &str, roles: &[(u32, &str)]) -> String {
    let role = |(value, code): &(u32, &str)| {
        let code = code.replace("WAIT", &format!("WAIT{value}")).replace("; ", ";\n");
        format!("setp.ne.u32 %q, {index}, {value}; @%q bra END{value};\n{code}\nEND{value}:\n")
    };
    roles.iter().map(role).collect()
}

/// Spins until `load`, which takes the flag to `%r0`, gives at least `value`.
fn wait(load: &str, value: u32) -> String {
    format!("WAIT: {load}.u32 %r0, [%g+256]; setp.lt.u32 %p, %r0, {value}; @%p bra WAIT; ")
}

const WRITE: &str = "st.global.u32 [%g], 42; ";
const READ: &str = "ld.global.u32 %r1, [%g]; st.global.u32 [%g+512], %r1; ";

/// Message passing from block 0 to another, in clusters of two. `send` and `receive` are `[fence; ]access`, and the
/// other way round.
fn message(reader: u32, send: &str, receive: (&str, &str)) -> Answer {
    let (writer, receiver) =
        (format!("{WRITE}{send}.u32 [%g+256], 1;"), format!("{}{} {READ}", wait(receive.0, 1), receive.1));
    answer(Run { cluster: Some(2), ..Run::new(4, 1) }, &roles("%b", &[(0, &writer), (reader, &receiver)]))
}

#[test]
fn a_message_needs_a_release_and_an_acquire() {
    for (send, receive, expected) in [
        ("st.release.gpu", ("ld.acquire.gpu", ""), Fine),
        ("fence.acq_rel.gpu; st.relaxed.gpu", ("ld.relaxed.gpu", "fence.acq_rel.gpu;"), Fine),
        ("membar.gl; st.volatile", ("ld.volatile", "membar.gl;"), Fine),
        ("fence.release.gpu; st.relaxed.gpu", ("ld.relaxed.gpu", "fence.acquire.gpu;"), Fine),
        ("st.relaxed.gpu", ("ld.acquire.gpu", ""), Error),
        ("fence.acquire.gpu; st.relaxed.gpu", ("ld.acquire.gpu", ""), Error),
        ("st.release.gpu", ("ld.relaxed.gpu", ""), Warning),
        ("st.release.gpu", ("ld.relaxed.gpu", "fence.release.gpu;"), Warning),
    ] {
        assert_eq!(message(3, send, receive), expected, "{send} {receive:?}");
    }
}

#[test]
fn both_ends_scopes_must_include_the_other_thread() {
    for (scope, reader, expected) in
        [("cta", 1, Error), ("cluster", 1, Fine), ("cluster", 3, Error), ("gpu", 3, Fine), ("sys", 3, Fine)]
    {
        assert_eq!(message(reader, &format!("st.release.{scope}"), ("ld.acquire.sys", "")), expected, "{scope}");
        assert_eq!(message(reader, "st.release.sys", (&format!("ld.acquire.{scope}"), "")), expected, "{scope}");
        let fence = format!("fence.acq_rel.{scope};");
        assert_eq!(message(reader, &format!("{fence} st.relaxed.sys"), ("ld.acquire.sys", "")), expected, "{scope}");
        assert_eq!(message(reader, "st.release.sys", ("ld.relaxed.sys", &fence)), expected.min(Warning), "{scope}");
    }
    let (writer, reader) = (format!("{WRITE}st.release.cta.u32 [%g+256], 1;"), wait("ld.acquire.cta", 1) + READ);
    assert_eq!(answer(Run::new(1, 64), &roles("%t", &[(0, &writer), (40, &reader)])), Fine);
}

#[test]
fn a_missing_acquire_is_an_error_where_the_sector_may_be_cached() {
    let with = |early: u32, read: &str| {
        let writer = format!("{WRITE}st.release.gpu.u32 [%g+256], 1;");
        let reader = format!("ld.global.u32 %r2, [%g+{early}]; {}{read} %r1, [%g];", wait("ld.relaxed.gpu", 1));
        answer(Run::new(2, 1), &roles("%b", &[(0, &writer), (1, &reader)]))
    };
    assert_eq!([with(28, "ld.global.u32"), with(32, "ld.global.u32")], [Error, Warning]);
    assert_eq!([with(28, "ld.global.cg.u32"), with(28, "ld.volatile.u32")], [Fine, Fine]);
}

#[test]
fn an_update_continues_a_release_sequence_and_another_threads_store_ends_it() {
    let with = |own: &str, other: &str| {
        let writer = format!("{WRITE}st.release.gpu.u32 [%g+256], 1; {own}");
        // The reader looks at the flag only once it holds 2.
        let seen = wait("ld.relaxed.gpu", 2).replace("WAIT", "AGAIN");
        let middle = format!("{}{other} {seen}st.relaxed.gpu.u32 [%g+768], 1;", wait("ld.relaxed.gpu", 1));
        let reader = wait("ld.relaxed.gpu", 1).replace("256", "768") + "ld.acquire.gpu.u32 %r0, [%g+256]; " + READ;
        answer(Run::new(3, 1), &roles("%b", &[(0, &writer), (1, &middle), (2, &reader)]))
    };
    assert_eq!(with("", "red.relaxed.gpu.add.u32 [%g+256], 1;"), Fine);
    assert_eq!(with("st.relaxed.gpu.u32 [%g+256], 2;", ""), Fine);
    assert_eq!(with("", "st.relaxed.gpu.u32 [%g+256], 2;"), Error);
    assert_eq!(with("", "fence.acq_rel.gpu; st.relaxed.gpu.u32 [%g+256], 2;"), Fine);
}

#[test]
fn store_buffering_races_unless_its_accesses_are_strong() {
    let with = |order: &str, fence: &str| {
        let side = |own, other| format!("st{order}.u32 [%g+{own}], 1; {fence} ld{order}.u32 %r0, [%g+{other}];");
        answer(Run::new(2, 1), &roles("%b", &[(0, &side(0, 64)), (1, &side(64, 0))]))
    };
    assert_eq!([with(".relaxed.gpu", ""), with(".relaxed.gpu", "fence.sc.gpu;")], [Fine, Fine]);
    assert_eq!([with("", ""), with("", "fence.sc.gpu;"), with(".relaxed.cta", "fence.sc.gpu;")], [Error; 3]);
}

#[test]
fn a_flag_is_each_word_and_byte_that_an_access_touches() {
    let writer = format!("{WRITE}membar.gl; st.volatile.u8 [%g+261], 1;");
    let poll = |load: &str| {
        let reader = format!("WAIT: {load}; setp.eq.u32 %p, %r0, 0; @%p bra WAIT; membar.gl; {READ}");
        answer(Run::new(2, 1), &roles("%b", &[(0, &writer), (1, &reader)]))
    };
    assert_eq!(poll("ld.volatile.v2.u32 {%r3, %r0}, [%g+256]"), Fine);
    assert_eq!(poll("ld.volatile.u8 %r0, [%g+261]"), Fine);
    assert_eq!(poll("ld.volatile.u8 %r3, [%g+260]; mov.u32 %r0, 1"), Error);
}

#[test]
fn a_reader_may_clear_the_mailbox_that_it_has_seen_filled() {
    let with = |wait: &str| {
        let reader = format!("{wait}st.global.u32 [%g+256], 0;");
        answer(Run::new(2, 1), &roles("%b", &[(0, "atom.exch.b32 %r4, [%g+256], 7;"), (1, &reader)]))
    };
    assert_eq!([with(&wait("ld.volatile", 1)), with("")], [Fine, Error]);
}

const OWN_AND_OTHER: &str = "mad.lo.u32 %r2, %t, 4, %s; xor.b32 %r3, %t, %r7; mad.lo.u32 %r3, %r3, 4, %s;\n";

#[test]
fn a_copy_is_over_for_its_thread_after_a_wait_and_for_others_after_a_barrier_that_follows() {
    let (commit, all, barrier) = ("cp.async.commit_group;", "cp.async.wait_group 0;", "bar.sync 0;");
    let with = |distance: u32, between: &[&str]| {
        let copy = "cp.async.ca.shared.global [%r2], [%g], 4;";
        let body = format!(
            "mov.u32 %r7, {distance}; {OWN_AND_OTHER}{copy}\n{}\nld.shared.u32 %r1, [%r3];",
            between.join("\n")
        );
        answer(Run::new(1, 64), &body)
    };
    assert_eq!([with(0, &[commit, all]), with(0, &["cp.async.wait_all;"])], [Fine; 2]);
    assert_eq!([with(0, &[]), with(0, &[all]), with(0, &[commit, "cp.async.wait_group 1;"])], [Error; 3]);
    assert_eq!(with(0, &[commit, commit, "cp.async.wait_group 1;"]), Fine);
    assert_eq!([with(32, &[commit, all, barrier]), with(1, &[commit, all, "bar.warp.sync -1;"])], [Fine; 2]);
    assert_eq!([with(32, &[commit, barrier, all]), with(1, &[commit, all])], [Error; 2]);
}

#[test]
fn an_mbarrier_orders_copies_only_through_their_own_arrival_and_once_it_is_published() {
    let with = |publish: &str, by_copy: &str| {
        let body = format!(
            "mov.u32 %r7, 32; {OWN_AND_OTHER}setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [%s+1024], 64;\n{publish}\n\
             cp.async.ca.shared.global [%r2], [%g], 4;\n{by_copy}\nmbarrier.arrive.shared.b64 %d, [%s+1024];\n\
             WAIT: mbarrier.test_wait.shared.b64 %p, [%s+1024], %d; @!%p bra WAIT;\nld.shared.u32 %r1, [%r3];"
        );
        Run::new(1, 64).check(&body).0.len()
    };
    let (barrier, arrival) = ("bar.sync 0;", "cp.async.mbarrier.arrive.shared.b64 [%s+1024];");
    assert_eq!([with(barrier, arrival), with(barrier, "")], [0, 1]);
    assert_ne!(with("", arrival), 0);
    let unpublished = "setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [%s], 64;
        mbarrier.arrive.shared.b64 %d, [%s]; cvt.u32.u64 %r0, %d;";
    assert_eq!(answer(Run::new(1, 64), unpublished), Error);
}

#[test]
fn no_barrier_orders_a_write_before_a_non_coherent_load() {
    let with = |first: &str, second: &str| {
        let (first, second) = (roles("%t", &[(0, first)]), roles("%t", &[(40, second)]));
        answer(Run::new(1, 64), &format!("{first}membar.gl; bar.sync 0;\n{second}"))
    };
    let constant = "ld.global.nc.u32 %r1, [%g];";
    assert_eq!([with(WRITE, constant), with(WRITE, READ), with(constant, WRITE)], [Error, Fine, Fine]);
}

#[test]
fn shuffles_and_votes_order_no_memory() {
    let with = |between: &str| {
        let body =
            format!("mov.u32 %r7, 1; {OWN_AND_OTHER}st.shared.u32 [%r2], %t;\n{between}\nld.shared.u32 %r1, [%r3];");
        answer(Run::new(1, 64), &body)
    };
    assert_eq!([with("bar.warp.sync -1;"), with("")], [Fine, Error]);
    assert_eq!([with("shfl.sync.idx.b32 %r4, %t, 0, 31, -1;"), with("vote.sync.any.pred %p, %q, -1;")], [Warning; 2]);
}

#[test]
fn a_relaxed_cluster_arrival_keeps_a_block_alive_and_orders_no_memory() {
    let (run, meet) = (Run { cluster: Some(2), ..Run::new(2, 1) }, |how| format!("{how}; barrier.cluster.wait;\n"));
    let (plain, relaxed) = (meet("barrier.cluster.arrive"), meet("barrier.cluster.arrive.relaxed"));
    let handed_over = |between: &str| answer(run, &(roles("%b", &[(0, WRITE)]) + between + &roles("%b", &[(1, READ)])));
    assert_eq!([handed_over(&plain), handed_over(&relaxed)], [Fine, Error]);
    assert_eq!(handed_over(&format!("fence.acq_rel.cluster; {relaxed}")), Fine);
    let borrow = roles("%b", &[(1, "mapa.shared::cluster.u32 %r2, %s, 0; ld.shared::cluster.u32 %r1, [%r2];")]);
    let borrowed = |before: &str, after: &str| answer(run, &format!("{before}{borrow}{after}"));
    assert_eq!([borrowed(&relaxed, &relaxed), borrowed(&plain, ""), borrowed("", &plain)], [Fine, Error, Warning]);
}

#[test]
fn threads_that_only_arrive_at_a_barrier_are_not_ordered_beyond_it() {
    let with = |producer: &str| {
        let body = format!(
            "setp.lt.u32 %p, %t, 32; @%p bra PRODUCE; bar.sync 1, 64;\nld.shared.u32 %r1, [%s]; ret;\nPRODUCE: setp.eq.u32 %q, %t, 0;\n{producer}"
        );
        answer(Run::new(1, 64), &body)
    };
    let (write, arrive) = ("@%q st.shared.u32 [%s], 1;\n", "bar.arrive 1, 64;\n");
    assert_eq!([with(&[write, arrive].concat()), with(&[arrive, write].concat())], [Fine, Error]);
}

#[test]
fn a_read_is_not_hidden_by_its_own_threads_write_of_a_value_that_others_write_too() {
    let body = roles("%b", &[(0, &format!("{READ}{WRITE}")), (1, WRITE)]);
    assert_eq!(answer(Run::new(2, 1), &body), Error);
}

/// Both blocks fill 4096 bytes with 7, but for the second block's last word.
const RACE_BEHIND_HARMLESS_ONES: &str = "mul.wide.u32 %a, %t, 4; add.u64 %a, %a, %g; mul.lo.u32 %r0, %t, %b;
    setp.eq.u32 %p, %r0, 1023; selp.u32 %r1, 8, 7, %p; st.global.u32 [%a], %r1;";

#[test]
fn every_batch_is_looked_into_or_the_check_is_dropped_aloud() {
    let limits = Limits { race_first_bytes: 64, race_batch: 1024, ..Limits::DEFAULT };
    let with = |limits| {
        let (findings, is_dropped, replays) = Run { limits, ..Run::new(2, 1024) }.check(RACE_BEHIND_HARMLESS_ONES);
        (findings.len(), is_dropped, replays)
    };
    assert_eq!([with(limits), with(Limits { race_replays: 3, ..limits })], [(1, false, 5), (0, true, 3)]);
}

#[test]
fn the_finer_filter_spares_the_replay_of_warp_synchronous_code() {
    let body =
        format!("mov.u32 %r7, 1; {OWN_AND_OTHER}st.shared.u32 [%r2], %t; bar.warp.sync -1; ld.shared.u32 %r1, [%r3];");
    let replays = |filter| Run { filter, ..Run::new(4, 80) }.check(&body).2;
    assert_eq!([replays(Filter::Coarse), replays(Filter::ByWarp)], [1, 0]);
}
