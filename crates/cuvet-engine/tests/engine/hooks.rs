//! What an observer sees, and what it can change.

use cuvet_device::memory::View;
use cuvet_engine::{FaultKind, InstrContext, Kernel, Observer, Schedule};
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Access, Function, Instr, Op, Space};
use parking_lot::Mutex;

use crate::support::{BLOCK, Device, Ending, THREAD, fault_of, kernel, schedules};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hook {
    Guard,
    Before,
    After,
}

/// Keeps what `note` makes of each call of a hook.
struct Recorder<F, T> {
    watched: fn(&Op) -> bool,
    note: F,
    log: Mutex<Vec<T>>,
}

impl<F: Fn(Hook, &mut InstrContext<'_, '_>) -> Vec<T> + Sync, T: Send> Observer for Recorder<F, T> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        (self.watched)(&instr.op)
    }

    fn guard(&self, cx: &mut InstrContext<'_, '_>) {
        self.log.lock().extend((self.note)(Hook::Guard, cx));
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        self.log.lock().extend((self.note)(Hook::Before, cx));
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        self.log.lock().extend((self.note)(Hook::After, cx));
    }
}

fn record<T: Send>(
    (device, kernel, schedule): (&Device, &Kernel, Schedule),
    watched: fn(&Op) -> bool,
    note: impl Fn(Hook, &mut InstrContext<'_, '_>) -> Vec<T> + Sync,
) -> (Vec<T>, Ending) {
    let recorder = Recorder { watched, note, log: Mutex::default() };
    let ending = device.observe(kernel, schedule, Some(&recorder));
    (recorder.log.into_inner(), ending)
}

fn is_store(op: &Op) -> bool {
    matches!(op, Op::Store(_))
}

/// The address of each lane, from the runs.
fn addresses(hook: Hook, cx: &mut InstrContext<'_, '_>) -> Vec<(u32, u64)> {
    let mut runs = Vec::new();
    cx.each_run(|run| runs.extend((hook == Hook::Before).then_some(run)));
    let lanes = runs.into_iter().flat_map(|run| (0..run.count).map(move |index| (run, index)));
    lanes.map(|(run, index)| (cx.thread(run.lane + index).thread, run.address + index as u64 * run.stride)).collect()
}

#[test]
fn the_guard_hook_has_all_lanes_and_the_others_those_that_execute() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        for limit in [5, 0] {
            let stores = asm.value(IntOp::LessUnsigned, (thread, limit));
            asm.when(stores, true, |asm| asm.store(thread, 1));
        }
    });
    let (log, _) = record((&Device::new(1, 40), &kernel, Schedule::default()), is_store, |hook, cx| {
        vec![(hook, cx.lanes().count())]
    });
    assert_eq!(log, [(Hook::Guard, 40), (Hook::Before, 5), (Hook::After, 5), (Hook::Guard, 40)]);
}

#[test]
fn an_observer_can_replace_a_result_that_the_simplifier_would_have_folded() {
    let kernel = kernel(|asm| {
        let (thread, product) = (asm.special(THREAD), asm.value(IntOp::Mul, (6, 7)));
        asm.store(thread, product);
    });
    let (device, is_product) = (Device::new(1, 3), |op: &Op| *op == Op::Pure(IntOp::Mul.into()));
    let (log, _) = record((&device, &kernel, Schedule::default()), is_product, |hook, cx| {
        if hook == Hook::Before {
            return vec![cx.source(1, 1)];
        }
        let result = cx.result(0, 1);
        cx.set_result(0, 1, 9);
        vec![result]
    });
    assert_eq!(log, [7, 42]);
    assert_eq!(device.words(View::Real(&device.memory))[..3], [42, 9, 42]);
}

#[test]
fn the_after_hook_of_a_barrier_comes_once_every_warp_has_arrived() {
    let schedule = Schedule { warp_by_warp: true, ..Schedule::default() };
    let run = (&Device::new(1, 64), &kernel(|asm| asm.barrier(0)), schedule);
    let (log, _) = record(run, |op| matches!(op, Op::Barrier(_)), |hook, cx| vec![(hook, cx.thread(0).thread)]);
    assert_eq!(log, [(Hook::Before, 0), (Hook::Before, 32), (Hook::After, 0), (Hook::After, 32)]);
}

#[test]
fn runs_give_each_executing_lane_its_address() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        let stores = asm.value(IntOp::NotEqual, (thread, 35));
        asm.when(stores, true, |asm| asm.store(thread, 1));
    });
    for schedule in schedules() {
        let device = Device::new(1, 300);
        let (mut log, _) = record((&device, &kernel, schedule), is_store, addresses);
        log.sort_unstable();
        let expected =
            (0..300).filter(|&thread| thread != 35).map(|thread| (thread, device.buffer + 4 * u64::from(thread)));
        assert_eq!(log, expected.collect::<Vec<_>>());
    }
}

#[test]
fn runs_are_found_among_addresses_that_are_not_affine() {
    let index = |thread: u32| if thread < 70 { thread % 24 } else { thread / 8 };
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        let (is_early, eighth) =
            (asm.value(IntOp::LessUnsigned, (thread, 70)), asm.value(BitOp::ShiftRightUnsigned, (thread, 3)));
        let scaled = asm.value(IntOp::Mul, (thread, 2731));
        let row = asm.value(BitOp::ShiftRightUnsigned, (scaled, 16));
        let rest = asm.value(IntOp::MulAdd, (row, 24u32.wrapping_neg(), thread));
        let (index, stores) =
            (asm.value(IntOp::Select, (is_early, rest, eighth)), asm.value(IntOp::NotEqual, (thread, 35)));
        asm.when(stores, true, |asm| asm.store(index, 1));
    });
    for schedule in schedules() {
        let device = Device::new(1, 300);
        let (mut log, _) = record((&device, &kernel, schedule), is_store, addresses);
        log.sort_unstable();
        let expected = (0..300)
            .filter(|&thread| thread != 35)
            .map(|thread| (thread, device.buffer + 4 * u64::from(index(thread))));
        assert_eq!(log, expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_skip_ends_where_it_says_or_at_a_jump() {
    let kernel = kernel(|asm| asm.repeat(2, |asm| (0..3).for_each(|value| asm.store(0, value))));
    let seen = |ahead: u32| {
        let note = |hook, cx: &mut InstrContext<'_, '_>| {
            let value = (hook == Hook::Before).then(|| cx.source(2, 0));
            if value == Some(1) {
                cx.skip_to(cx.point().index + ahead);
            }
            Vec::from_iter(value)
        };
        record((&Device::new(1, 1), &kernel, Schedule::default()), is_store, note).0
    };
    assert_eq!(seen(1), [0, 1, 2, 0, 1, 2]);
    assert_eq!(seen(1000), [0, 1, 0, 1]);
}

#[test]
fn a_waived_load_is_shown_again_outside_its_addresses_or_its_block() {
    let kernel = kernel(|asm| {
        let index = asm.value(IntOp::Move, 0);
        asm.repeat(4, |asm| {
            let address = asm.word(index);
            asm.results::<1>(Op::Load(Access::new(Space::Global, 4, 0)), address);
            asm.set(index, IntOp::Add, (index, 1));
        });
    });
    let device = Device::new(2, 8);
    let seen = |is_for_launch| {
        let note = |hook, cx: &mut InstrContext<'_, '_>| {
            cx.waive(device.buffer..device.buffer + 11, is_for_launch);
            Vec::from_iter((hook == Hook::Before).then(|| (cx.address(0).unwrap() - device.buffer) / 4))
        };
        let is_load = |op: &Op| matches!(op, Op::Load(access) if access.space == Space::Global);
        record((&device, &kernel, Schedule::default()), is_load, note).0
    };
    assert_eq!(seen(false), [0, 2, 3, 0, 2, 3]);
    assert_eq!(seen(true), [0, 2, 3, 2, 3]);
}

#[test]
fn a_run_may_end_at_the_top_of_the_address_space() {
    let kernel = kernel(|asm| {
        let thread = asm.special(THREAD);
        let address: [_; 2] = asm.results(Op::Pure(LongOp::MulAddWideUnsigned.into()), (thread, 4, 0, 0));
        asm.emit(Op::Store(Access::new(Space::Global, 4, -128)), &[], (address, 1));
    });
    let (log, ending) = record((&Device::new(1, 64), &kernel, Schedule::default()), is_store, addresses);
    assert_eq!(log[31..33], [(31, u64::MAX - 3), (32, 0)]);
    assert!(matches!(fault_of(ending).kind, FaultKind::OutOfBounds { address, .. } if address == u64::MAX - 127));
}

#[test]
fn clusters_that_run_side_by_side_have_observer_states_of_their_own() {
    let kernel = kernel(|asm| {
        let block = asm.special(BLOCK);
        asm.store(block, 1);
        asm.await_flag(1, |_| {});
        asm.store(block, 2);
    });
    let (mut log, _) = record((&Device::new(2, 1), &kernel, Schedule::default()), is_store, |hook, cx| {
        let mut stores = cx.observer_state(|| 0);
        *stores += u32::from(hook == Hook::After);
        Vec::from_iter((hook == Hook::After).then_some((cx.thread(0).block, *stores)))
    });
    log.sort_unstable();
    assert_eq!(log, [(0, 1), (0, 2), (1, 1), (1, 2)]);
}

#[test]
fn observers_that_share_a_run_have_their_own_instructions_and_states() {
    let kernel = kernel(|asm| {
        asm.store(0, 1);
        asm.increment(1);
        asm.store(2, 1);
    });
    let stores = Recorder {
        watched: is_store,
        note: |_, cx: &mut InstrContext<'_, '_>| {
            *cx.observer_state(|| 0u32) += 1;
            vec![*cx.observer_state(|| 0u32)]
        },
        log: Mutex::default(),
    };
    let atomics = Recorder {
        watched: |op| matches!(op, Op::Atomic(..)),
        note: |hook, cx: &mut InstrContext<'_, '_>| vec![(hook, *cx.observer_state(|| "own"))],
        log: Mutex::default(),
    };
    let device = Device::new(1, 1);
    kernel
        .run_observed(&device.launch(), View::Real(&device.memory), &Schedule::default(), &[&stores, &atomics])
        .unwrap();
    assert_eq!(stores.log.into_inner(), [1, 2, 3, 4]);
    assert_eq!(atomics.log.into_inner(), [(Hook::Before, "own"), (Hook::After, "own")]);
}

#[test]
fn an_observer_sees_each_thread_end_once_however_it_ends() {
    let kernel = kernel(|asm| {
        let (thread, end) = (asm.special(THREAD), asm.ir.label());
        for (limit, op) in [(3, Op::Exit), (40, Op::Return), (50, Op::Jump(end))] {
            let leaves = asm.value(IntOp::LessUnsigned, (thread, limit));
            asm.when(leaves, true, |asm| asm.emit(op, &[], ()));
        }
        asm.store(thread, 1);
        asm.ir.place(end);
    });
    for schedule in schedules() {
        let ends = |op: &Op| matches!(op, Op::Exit | Op::Return);
        let (mut log, _) = record((&Device::new(1, 300), &kernel, schedule), ends, |hook, cx| {
            assert!(ends(&cx.instr().op));
            cx.lanes().iter().filter(|_| hook == Hook::Before).map(|lane| cx.thread(lane).thread).collect()
        });
        log.sort_unstable();
        assert_eq!(log, Vec::from_iter(0..300), "{schedule:?}");
    }
}
