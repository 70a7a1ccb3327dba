//! What a backend is handed. What the program is answered is held against a GPU in `tests/programs`.

mod stage;

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use cuvet_device::EventKind;
use cuvet_ir::Dim3;
use stage::{Played, build, name_of, play, play_program, play_with};

#[test]
fn a_launch_has_its_shape_arguments_and_line_under_each_compiler() {
    for compiler in ["nvcc@13.0", "nvcc@12.6", "clang@20"] {
        let played = play_program(&build(compiler), "arguments", |_| {});
        let [launch, elsewhere] = &played.launches[..] else { panic!("{compiler}: {:?}", played.launches) };
        assert_eq!(
            (launch.grid, launch.block, launch.dynamic_shared_bytes),
            (Dim3::new(2, 3, 1), Dim3::new(5, 1, 1), 7)
        );
        assert_eq!(launch.parameters[..9], *b"c\0\0\0\0\0\0\0t");
        assert_eq!(launch.parameters[16..], [&1.5_f64.to_le_bytes()[..], &(-2_i16).to_le_bytes()].concat());
        assert_eq!(name_of(&launch.site), "mixed", "{compiler}");
        assert!(elsewhere.site.source_lines().next().unwrap().file.ends_with("other.cu"));
        assert_ne!(launch.module.id(), elsewhere.module.id());
    }
}

#[test]
fn launches_that_are_never_waited_for_all_arrive_in_order() {
    let launches = play("many_launches").launches;
    assert!(launches.iter().map(|launch| launch.number).eq(1..=10_000));
    assert_eq!(name_of(&launches[9_999].site), "many");
}

#[test]
fn streams_are_ordered_only_by_what_joins_them() {
    let played = play("order");
    assert!(played.precedes("first", "third") && played.precedes("second", "third"));
    assert!(!played.precedes("first", "second") && !played.precedes("second", "first"));
    assert!(play("order_through_host").precedes("first", "second"));
    assert!(play("order_through_legacy").precedes("first", "third"));
}

fn bad_ranges(played: &Played) -> Vec<(&str, u64)> {
    played.seen(|kind| if let EventKind::OutOfBounds { size, .. } = kind { Some(*size) } else { None })
}

#[test]
fn a_second_free_is_told_from_a_wild_one() {
    let played = play("frees");
    let frees = played.seen(|kind| match kind {
        EventKind::InvalidFree { refusal, .. } => Some(refusal.reason.ends_with("it has already been freed")),
        _ => None,
    });
    assert_eq!(frees, [("interior", false), ("second free", true)]);
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::Freed { .. }).then_some(())), [("first free", ())]);
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::Allocated { .. }).then_some(()))[0].0, "device");
    assert_eq!(bad_ranges(&played), [("stale copy", 4)]);
    assert_eq!(bad_ranges(&play("overrun")), [("overrun", 3 * 4096)]);
}

#[test]
fn a_crash_keeps_its_signal_and_its_launches() {
    let faults = |played: &Played| {
        played.seen(|kind| if let EventKind::HostFault { write, .. } = kind { Some(*write) } else { None })
    };
    for (scene, launches, wanted) in
        [("device_pointer", 1, &[("device pointer", true)][..]), ("null_pointer", 1, &[]), ("raised", 0, &[])]
    {
        let played = play(scene);
        assert_eq!((played.status.signal(), played.launches.len()), (Some(libc::SIGSEGV), launches), "{scene}");
        assert_eq!(faults(&played), wanted);
    }
}

#[test]
fn each_claimed_access_of_the_hosts_is_reported_until_it_has_waited() {
    let played = play("host_accesses");
    assert!(played.status.success(), "{}", played.status);
    let accesses = played.seen(|kind| match kind {
        EventKind::HostAccessed { allocation, bytes, write } => {
            Some((bytes.start - allocation..bytes.end - allocation, *write))
        }
        _ => None,
    });
    let wanted = [
        ("early read", (8000..8001, false)),
        ("early write", (8004..8005, true)),
        ("system call", (5000..5100, false)),
        ("short read", (400..500, true)),
        ("other memory", (40..41, true)),
    ];
    assert_eq!(accesses, wanted);
}

#[test]
fn unclaimed_bytes_of_a_closed_page_work_as_usual() {
    let played = play("beside_a_copy");
    assert!(played.status.success(), "{}", played.status);
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::HostAccessed { .. }).then_some(())), []);
}

/// The line and offset of each access of the host's.
fn host_accesses(played: &Played) -> Vec<(&str, (u64, bool))> {
    assert!(played.status.success(), "{}", played.status);
    played.seen(|kind| match kind {
        EventKind::HostAccessed { allocation, bytes, write } => Some((bytes.start - allocation, *write)),
        _ => None,
    })
}

#[test]
fn system_calls_work_on_closed_pages_and_are_reported() {
    let played = play("system_calls");
    let accesses = host_accesses(&played);
    let wanted = [
        ("stat", (8000, false)),
        ("stat", (8400, true)),
        ("clock", (8800, true)),
        ("string", (8000, false)),
        ("message", (4400, true)),
    ];
    assert!(wanted.iter().all(|access| accesses.contains(access)), "{accesses:?}");
}

#[test]
fn the_host_is_watched_beside_its_own_signal_handlers_or_else_said_not_to_be() {
    let is_unwatched = |played: &Played| played.events.iter().any(|one| matches!(one.kind, EventKind::HostUnwatched));
    let played = play("own_handlers");
    assert_eq!(host_accesses(&played), [("beside handlers", (8004, true))]);
    assert!(!is_unwatched(&played) && is_unwatched(&play("hidden_handler")));
}

#[test]
fn what_only_this_machine_lacks_is_told_from_what_the_gpu_does() {
    let played = play("too_little");
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::Withheld { .. }).then_some(())), [("count", ())]);
    let exhausted = played.seen(|kind| matches!(kind, EventKind::Exhausted { .. }).then_some(()));
    assert_eq!(exhausted, [("more than this machine", ())]);
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::CallFailed { .. }).then_some(())).len(), 1);
}

#[test]
fn a_command_that_sees_no_gpu_is_noted_though_it_succeeds() {
    let played = play("hidden_gpu");
    assert!(played.status.success());
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::Withheld { .. }).then_some(())), [("no GPU", ())]);
}

#[test]
fn a_wait_for_a_value_is_certain_never_to_end_only_if_the_program_cannot_write_it() {
    let given_up = |scene| {
        play_with(scene, |options| options.timeout = Duration::from_millis(500)).seen(|kind| match kind {
            EventKind::ValueNeverArrives { is_certain, .. } => Some(*is_certain),
            _ => None,
        })
    };
    assert_eq!(given_up("unmet_at_exit"), [("wait", true)]);
    assert_eq!(given_up("unmet_and_polled"), [("wait", false)]);
    assert_eq!(given_up("unmet_and_failing"), []);
}

#[test]
fn only_branches_that_are_parallel_count_against_the_limit() {
    let played = play_with("wide_graphs", |options| options.graph_branches = 2);
    assert_eq!(played.seen(|kind| matches!(kind, EventKind::BranchesMerged).then_some(())), [("too wide", ())]);
}

#[test]
fn a_call_that_is_lacking_is_named() {
    let played = play("unsupported");
    let calls = played.seen(|kind| if let EventKind::Unsupported { call, .. } = kind { Some(*call) } else { None });
    assert!(played.status.success());
    assert_eq!(calls.iter().map(|call| call.1).collect::<Vec<_>>(), ["cudaDestroyExternalMemory"]);
}

#[test]
fn a_kernel_that_outlives_its_program_is_cancelled() {
    assert_eq!(play_with("endless", |options| options.timeout = Duration::from_millis(50)).launches.len(), 2);
}

#[test]
fn bytes_travel_with_and_without_access_to_the_guests_memory() {
    for through_mailbox in [false, true] {
        assert!(play_with("round_trip", |options| options.copy_through_mailbox = through_mailbox).status.success());
    }
}
