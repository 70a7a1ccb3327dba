//! Orders, waits, deadlocks and limits.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cuvet_device::memory::{Kind, View};
use cuvet_engine::{
    Failure, FaultKind, InstrContext, Kernel, Launch, Observer, Sample, Schedule, Unfinished, WaitKind, Waiter,
};
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, STACK_TOP};
use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{
    Access, BarrierKind, Callee, Dim3, Function, FunctionId, Instr, Op, Order, Scope, ShuffleMode, Space, Special,
    ThreadId, WarpOp,
};

use crate::support::{Asm, BLOCK, Device, Ending, THREAD, fault_of, kernel, program, schedules};

/// With no time at all, so that a test fails if the clock is consulted.
fn by_steps(spin_limit: u64, threads: usize) -> Schedule {
    Schedule { spin_limit: Some(spin_limit), timeout: Duration::ZERO, threads, ..Schedule::default() }
}

fn summary(waiters: &[Waiter]) -> Vec<(WaitKind, u64)> {
    waiters.iter().map(|waiter| (waiter.kind, waiter.threads)).collect()
}

#[track_caller]
fn deadlock_of(ending: Ending) -> Vec<(WaitKind, u64)> {
    match ending.map(|outcome| outcome.failure) {
        Ok(Some(Failure::Deadlock(waiters))) => summary(&waiters),
        other => panic!("expected a deadlock, got {other:?}"),
    }
}

fn endless_wait() -> Kernel {
    kernel(|asm| {
        asm.await_flag(0, |_| {});
    })
}

/// The block `setter` runs `prelude` and sets a flag. Every block waits for it, and copies it to its own word.
fn wait_for_block(setter: u32, prelude: impl FnOnce(&mut Asm)) -> Kernel {
    kernel(|asm| {
        let block = asm.special(BLOCK);
        let sets = asm.value(IntOp::Equal, (block, setter));
        asm.only_if(sets, |asm| {
            prelude(asm);
            asm.store(100, 7);
        });
        let flag = asm.await_flag(100, |_| {});
        asm.store(block, flag);
    })
}

#[test]
fn warps_at_different_barriers_are_a_deadlock() {
    let kernel = kernel(|asm| {
        let warp = asm.special(Special::WarpId);
        let barrier = asm.value(IntOp::MinUnsigned, (warp, 1));
        asm.emit(Op::Barrier(BarrierKind::Sync), &[], (barrier, 0));
    });
    for schedule in schedules() {
        let waiters = deadlock_of(Device::new(1, 300).run(&kernel, schedule));
        assert_eq!(waiters, [(WaitKind::Barrier(0), 32), (WaitKind::Barrier(1), 268)]);
    }
}

#[test]
fn threads_that_have_exited_hold_up_no_barrier() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        let stays = asm.value(IntOp::LessUnsigned, (thread, 40));
        asm.when(stays, false, |asm| asm.emit(Op::Exit, &[], ()));
        let [count] = asm.results(Op::Barrier(BarrierKind::Count), (0, 0, 1));
        asm.store(thread, count);
    });
    for schedule in schedules() {
        assert_eq!(Device::new(1, 300).output(&kernel, schedule)[38..42], [40, 40, 0, 0]);
    }
}

#[test]
fn a_named_barrier_waits_for_only_as_many_warps_as_it_names() {
    let kernel = kernel(|asm| {
        let warp = asm.special(Special::WarpId);
        let [consumes, produces] = [0, 2].map(|role| asm.value(IntOp::Equal, (warp, role)));
        asm.only_if(consumes, |asm| {
            asm.emit(Op::Barrier(BarrierKind::Sync), &[], (3, 64));
            let [value] = asm.results(Op::Load(Access::new(Space::Shared, 4, 0)), 0);
            asm.store(0, value);
        });
        asm.only_if(produces, |asm| {
            asm.emit(Op::Store(Access::new(Space::Shared, 4, 0)), &[], (0, 9));
            asm.emit(Op::Barrier(BarrierKind::Arrive), &[], (3, 64));
        });
        asm.barrier(0);
    });
    for schedule in schedules() {
        assert_eq!(Device::new(1, 96).output(&kernel, schedule)[0], 9);
    }
}

#[test]
fn there_are_sixteen_barriers() {
    let run = |barrier| Device::new(1, 32).run(&kernel(|asm| asm.barrier(barrier)), Schedule::default());
    assert_eq!(run(15).unwrap().failure, None);
    assert_eq!(fault_of(run(16)).kind, FaultKind::BadBarrier(16));
}

#[test]
fn lanes_in_two_branches_complete_one_shuffle() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        for parity in [0, 1] {
            let low_bit = asm.value(BitOp::And, (thread, 1));
            let is_here = asm.value(IntOp::Equal, (low_bit, parity));
            asm.only_if(is_here, |asm| {
                let shuffle = Op::SyncedWarp(WarpOp::Shuffle(ShuffleMode::Butterfly));
                let [other, _] = asm.results(shuffle, (u32::MAX, thread, 1, 31));
                asm.store(thread, other);
            });
        }
    });
    for schedule in schedules() {
        assert_eq!(Device::new(1, 64).output(&kernel, schedule)[..64], (0..64).map(|id| id ^ 1).collect::<Vec<_>>());
    }
}

#[test]
fn the_blocks_of_a_cluster_read_each_others_shared_memory() {
    let kernel = kernel(|asm| {
        let (block, rank, word) =
            (asm.special(BLOCK), asm.special(Special::ClusterRank), Access::new(Space::Shared, 4, 0));
        let own = asm.value(BitOp::ShiftLeft, (rank, CLUSTER_RANK_SHIFT));
        asm.emit(Op::Store(word), &[], (own, block));
        asm.emit(Op::ClusterArrive { releases: true }, &[], ());
        asm.emit(Op::ClusterWait, &[], ());
        let other = asm.value(BitOp::Xor, (own, 1 << CLUSTER_RANK_SHIFT));
        let [value] = asm.results(Op::Load(word), other);
        asm.store(block, value);
    });
    for schedule in schedules() {
        let device = Device::new(4, 1);
        let (launch, view) =
            (Launch { cluster: Some(Dim3::new(2, 1, 1)), ..device.launch() }, View::Real(&device.memory));
        assert_eq!(kernel.run(&launch, view, &schedule, None).unwrap().failure, None);
        assert_eq!(device.words(view)[..4], [1, 0, 3, 2]);
    }
}

#[test]
fn backward_reverses_blocks_and_lanes() {
    let kernel = kernel(|asm| {
        let (block, thread, ticket) = (asm.special(BLOCK), asm.special(THREAD), asm.increment(100));
        let index = asm.value(IntOp::MulAdd, (block, 3, thread));
        asm.store(index, ticket);
    });
    let order =
        |backward| Device::new(2, 3).output(&kernel, Schedule { backward, ..Schedule::default() })[..6].to_vec();
    assert_eq!([order(false), order(true)], [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]]);
}

#[test]
fn warp_by_warp_lets_one_warp_run_ahead() {
    let kernel = kernel(|asm| {
        asm.increment(100);
        let (thread, second) = (asm.special(THREAD), asm.increment(100));
        asm.store(thread, second);
    });
    let first = |warp_by_warp| Device::new(1, 64).output(&kernel, Schedule { warp_by_warp, ..Schedule::default() })[0];
    assert_eq!([first(false), first(true)], [64, 32]);
}

#[test]
fn late_branch_first_runs_the_later_code_first() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        let is_first = asm.value(IntOp::Equal, (thread, 0));
        for (index, is_here) in [(1, thread), (0, is_first)] {
            asm.only_if(is_here, |asm| {
                let ticket = asm.increment(100);
                asm.store(index, ticket);
            });
        }
    });
    let order = |late_branch_first| {
        Device::new(1, 2).output(&kernel, Schedule { late_branch_first, ..Schedule::default() })[..2].to_vec()
    };
    assert_eq!([order(false), order(true)], [[1, 0], [0, 1]]);
}

#[test]
fn a_sample_takes_the_first_blocks_or_spreads_over_the_grid() {
    let kernel = kernel(|asm| {
        let block = asm.special(BLOCK);
        asm.store(block, 1);
    });
    let with_extra = |clusters, is_spread, extra: &[u64]| {
        let extra_blocks = std::array::from_fn(|index| extra.get(index).copied());
        let schedule = Schedule { sample: Some(Sample { clusters, is_spread, extra_blocks }), ..Schedule::default() };
        let output = Device::new(11, 1).output(&kernel, schedule);
        (0..output.len()).filter(|&block| output[block] == 1).collect::<Vec<_>>()
    };
    let blocks = |clusters, is_spread| with_extra(clusters, is_spread, &[]);
    assert_eq!(with_extra(3, true, &[7, 5]), [0, 5, 7, 10]);
    assert_eq!([blocks(3, false), blocks(3, true)], [[0, 1, 2], [0, 5, 10]]);
    assert_eq!(blocks(99, true).len(), 11);
}

#[test]
fn the_earliest_faulting_block_is_reported_on_any_number_of_threads() {
    let kernel = kernel(|asm| {
        asm.repeat(300, |_| {});
        let block = asm.special(BLOCK);
        let traps = asm.value(IntOp::LessUnsigned, (40, block));
        asm.when(traps, true, |asm| asm.emit(Op::Trap, &[], ()));
    });
    for threads in [1, 2, 4] {
        let fault = fault_of(Device::new(100, 32).run(&kernel, Schedule { threads, ..Schedule::default() }));
        assert_eq!((fault.kind, fault.site.thread), (FaultKind::Trap, ThreadId { block: 41, thread: 0 }));
    }
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let recurse = |asm: &mut Asm| asm.emit(Op::Call(Callee::Direct(FunctionId(1))), &[], STACK_TOP);
    let mut recursive = program(recurse);
    recursive.functions.extend(program(recurse).functions);
    let kernel = Kernel::new(recursive, cuvet_engine::Simd::widest());
    assert_eq!(fault_of(Device::new(1, 1).run(&kernel, Schedule::default())).kind, FaultKind::StackOverflow);
}

#[test]
fn an_unsupported_instruction_matters_only_if_a_thread_reaches_it() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        asm.when(thread, true, |asm| asm.emit(Op::Unsupported("this".into()), &[], ()));
    });
    assert_eq!(Device::new(1, 1).run(&kernel, Schedule::default()).unwrap().failure, None);
    let ending = Device::new(1, 2).run(&kernel, Schedule::default());
    assert!(matches!(&ending, Err(Unfinished::Unsupported { site, .. }) if site.thread.thread == 1), "{ending:?}");
}

#[test]
fn a_deadline_that_has_passed_ends_the_launch() {
    let schedule = Schedule { deadline: Some(Instant::now()), ..Schedule::default() };
    assert_eq!(Device::new(1, 1).run(&endless_wait(), schedule).unwrap_err(), Unfinished::OutOfTime);
}

#[test]
fn an_abandoned_launch_ends_once_it_only_waits() {
    let (device, abandoned) = (Device::new(1, 1), AtomicBool::new(true));
    let launch = Launch { abandoned: Some(&abandoned), ..device.launch() };
    let ending = endless_wait().run(&launch, View::Real(&device.memory), &Schedule::default(), None);
    assert_eq!(ending.unwrap_err(), Unfinished::Abandoned);
}

#[test]
fn a_lane_may_spin_on_a_flag_that_another_lane_of_its_warp_sets() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        asm.only_if(thread, |asm| {
            let flag = asm.await_flag(0, |_| {});
            asm.store(thread, flag);
        });
        asm.when(thread, false, |asm| asm.store(0, 7));
    });
    for schedule in schedules() {
        assert_eq!(Device::new(1, 32).output(&kernel, schedule)[..32], [7; 32]);
    }
}

#[test]
fn blocks_may_spin_on_a_flag_that_a_later_block_sets() {
    let kernel = wait_for_block(19, |_| {});
    for schedule in schedules().chain([Schedule { threads: 2, ..Schedule::default() }]) {
        assert_eq!(Device::new(20, 1).output(&kernel, schedule)[..20], [7; 20]);
    }
}

#[test]
fn a_flag_that_nothing_sets_is_a_deadlock_after_the_timeout() {
    let schedule = Schedule { timeout: Duration::from_millis(10), ..Schedule::default() };
    assert_eq!(deadlock_of(Device::new(3, 40).run(&endless_wait(), schedule)), [(WaitKind::Spinning, 120)]);
}

#[test]
fn the_spin_limit_ends_a_wait_repeatably_and_in_proportion() {
    let steps = |limit| {
        let ending = Device::new(3, 40).run(&endless_wait(), by_steps(limit, 1));
        assert_eq!(deadlock_of(ending.clone()), [(WaitKind::Spinning, 120)]);
        ending.unwrap().steps
    };
    for limit in [0, 1000, 20_000] {
        assert_eq!(steps(limit), steps(limit));
        assert!((limit..limit + 300).contains(&steps(limit)), "{} steps for {limit}", steps(limit));
    }
}

#[test]
fn the_spin_limit_finds_a_deadlock_across_host_threads() {
    let ending = Device::new(64, 32).run(&endless_wait(), by_steps(20_000, 3));
    assert_eq!(deadlock_of(ending), [(WaitKind::Spinning, 64 * 32)]);
}

#[test]
fn a_block_that_a_gpu_has_no_room_for_cannot_end_a_wait() {
    for threads in [1, 2, 8] {
        let run = |setter| {
            let device = Device::new(9, 32);
            let launch = Launch { resident_blocks: 3, ..device.launch() };
            wait_for_block(setter, |_| {}).run(&launch, View::Real(&device.memory), &by_steps(1000, threads), None)
        };
        assert_eq!(run(2).unwrap().failure, None);
        assert_eq!(deadlock_of(run(3)), [(WaitKind::Spinning, 3 * 32), (WaitKind::Room, 6 * 32)]);
    }
}

#[test]
fn a_grid_barrier_in_managed_memory_does_not_wait_for_the_host() {
    let kernel = kernel(|asm| {
        asm.increment(0);
        let top = asm.here();
        let arrived = asm.await_flag(0, |_| {});
        let waits = asm.value(IntOp::LessUnsigned, (arrived, 3));
        asm.when(waits, true, |asm| asm.jump(top));
    });
    let device = Device::with(Dim3::new(3, 1, 1), Dim3::ONE, 4, Kind::Managed);
    let launch = Launch { resident_blocks: 2, ..device.launch() };
    let ending = kernel.run(&launch, View::Real(&device.memory), &by_steps(1000, 1), None);
    assert_eq!(deadlock_of(ending), [(WaitKind::Spinning, 2), (WaitKind::Room, 1)]);
}

#[test]
fn a_wait_that_keeps_a_count_is_stalled_and_no_deadlock() {
    let kernel = kernel(|asm| {
        let count = asm.value(IntOp::Move, 0);
        asm.await_flag(0, |asm| asm.set(count, IntOp::Add, (count, 1)));
        asm.store(1, count);
    });
    let ending = Device::new(1, 32).run(&kernel, by_steps(1000, 1));
    assert!(matches!(&ending, Err(Unfinished::Stalled(waiters)) if summary(waiters) == [(WaitKind::Spinning, 32)]));
}

#[test]
fn under_a_spin_limit_the_host_is_not_waited_for() {
    let device = Device::with(Dim3::ONE, Dim3::ONE, 4, Kind::Pinned);
    let ending = device.run(&endless_wait(), by_steps(1000, 1));
    assert!(matches!(ending, Err(Unfinished::Stalled(_))), "{ending:?}");
}

#[test]
fn the_smallest_spin_limit_still_starts_the_block_that_is_waited_for() {
    let kernel = wait_for_block(19, |asm| asm.repeat(20_000, |_| {}));
    for threads in [1, 2] {
        assert_eq!(Device::new(20, 1).output(&kernel, by_steps(0, threads))[..20], [7; 20]);
    }
}

#[test]
fn the_spin_limit_waits_for_a_block_on_a_slow_host_thread() {
    /// Holds up the host thread that reaches a fence.
    struct Delay;
    impl Observer for Delay {
        fn watches(&self, _: &Function, instr: &Instr) -> bool {
            matches!(instr.op, Op::Fence(_))
        }

        fn before(&self, _: &mut InstrContext<'_, '_>) {
            std::thread::sleep(Duration::from_millis(30));
        }
    }
    // The second host thread starts after block 0's first time slice, and spins in the others during its second.
    let fence = |asm: &mut Asm| asm.emit(Op::Fence(Order::Sequential(Scope::Device)), &[], ());
    let kernel = wait_for_block(0, |asm| {
        fence(asm);
        asm.repeat(20_000, |_| {});
        fence(asm);
    });
    let device = Device::new(4, 1);
    assert_eq!(device.observe(&kernel, by_steps(100, 2), Some(&Delay)).unwrap().failure, None);
    assert_eq!(device.words(View::Real(&device.memory))[..4], [7; 4]);
}

#[test]
fn other_host_threads_start_while_the_first_block_is_in_its_first_turn() {
    #[derive(Default)]
    struct Meeting {
        has_other_started: AtomicBool,
        has_met: AtomicBool,
    }
    impl Observer for Meeting {
        fn watches(&self, _: &Function, instr: &Instr) -> bool {
            matches!(instr.op, Op::Store(_))
        }

        fn before(&self, cx: &mut InstrContext<'_, '_>) {
            if cx.thread(0).block > 0 {
                self.has_other_started.store(true, SeqCst);
            } else if self.has_other_started.load(SeqCst) {
                self.has_met.store(true, SeqCst);
            } else {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    let kernel = kernel(|asm| {
        let block = asm.special(BLOCK);
        asm.repeat(16_000, |asm| asm.store(block, 1));
    });
    let meeting = Meeting::default();
    Device::new(2, 1).observe(&kernel, Schedule { threads: 2, ..Schedule::default() }, Some(&meeting)).unwrap();
    assert!(meeting.has_met.into_inner());
}

#[test]
fn no_addition_is_lost_where_adjacent_and_scattered_atomics_meet() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        let (shifted, swapped) = (asm.value(IntOp::Add, (thread, 1)), asm.value(BitOp::Xor, (thread, 1)));
        asm.repeat(50, |asm| [thread, shifted, swapped].into_iter().for_each(|index| _ = asm.increment(index)));
    });
    let words = Device::new(400, 64).output(&kernel, Schedule { threads: 4, ..Schedule::default() });
    assert_eq!((words[0], &words[1..64], words[64]), (40_000, &[60_000; 63][..], 20_000));
}
