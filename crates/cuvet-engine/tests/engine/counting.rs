//! Warp instructions, against closed forms.

use cuvet_engine::{Kernel, Schedule, Simd, Unfinished};
use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Op, Origin};

use crate::support::{Asm, Device, THREAD, kernel, program, schedules};

#[track_caller]
fn assert_steps(blocks: u32, threads: u32, expected: u64, body: impl FnOnce(&mut Asm)) {
    let program = program(body);
    for simd in Simd::available() {
        let kernel = Kernel::new(program.clone(), simd);
        for schedule in schedules().filter(|schedule| !schedule.late_branch_first) {
            let outcome = Device::new(blocks, threads).run(&kernel, schedule).unwrap();
            assert_eq!((outcome.failure, outcome.steps), (None, expected), "{schedule:?}");
        }
    }
}

#[test]
fn dead_and_invariant_instructions_count_for_each_warp() {
    assert_steps(3, 300, 3 * 10 * 3, |asm| {
        let thread = asm.special(THREAD);
        asm.value(IntOp::Mul, (thread, thread));
    });
}

#[test]
fn an_origin_counts_once_however_it_was_lowered() {
    assert_steps(1, 32, 2, |asm| {
        let thread = asm.special(THREAD);
        let square = asm.ir.value(IntOp::Mul, (thread, thread));
        asm.ir.effect(Op::SyncedWarp(cuvet_ir::WarpOp::Sync), u32::MAX);
        asm.ir.assign(thread, square);
    });
}

#[test]
fn a_loop_of_many_time_slices_counts_each_iteration() {
    assert_steps(1, 64, 2 * (1 + 3 * 20_000 + 1), |asm| asm.repeat(20_000, |_| {}));
}

#[test]
fn a_warp_loops_for_as_long_as_its_last_lane() {
    assert_steps(1, 40, (3 + 3 * 31) + (3 + 3 * 39), |asm| {
        let thread = asm.special(THREAD);
        asm.repeat(thread, |_| {});
    });
}

#[test]
fn a_guard_that_fails_still_counts() {
    assert_steps(1, 64, 2 * 4, |asm| {
        let never = asm.value(IntOp::Move, 0);
        asm.when(never, true, |asm| {
            asm.value(BitOp::Xor, (never, 1));
            asm.emit(Op::Trap, &[], ());
        });
    });
}

#[test]
fn a_jump_to_the_exit_counts_the_exit_once_for_each_warp() {
    assert_steps(1, 96, 3 * 4 + 2 * 3, |asm| {
        let thread = asm.special(THREAD);
        let is_inside = asm.value(IntOp::LessUnsigned, (thread, 40));
        asm.only_if(is_inside, |asm| asm.store(thread, 1));
    });
}

#[test]
fn a_loop_within_one_origin_reaches_the_step_limit() {
    let kernel = kernel(|asm| {
        let count = asm.variable();
        asm.ir.begin(Origin::default());
        asm.ir.assign(count, cuvet_ir::Src::ZERO);
        let top = asm.here();
        asm.ir.emit(Op::Pure(IntOp::Add.into()), &[count], (count, 1));
        let goes_on = asm.ir.value(IntOp::LessUnsigned, (count, 100_000));
        asm.ir.only_where(goes_on, |ir| ir.effect(Op::Jump(top), ()));
    });
    let ending = Device::new(1, 1).run(&kernel, Schedule { step_limit: 1000, ..Schedule::default() });
    assert_eq!(ending.unwrap_err(), Unfinished::StepLimit);
}

#[test]
fn the_step_limit_is_in_warp_instructions() {
    let (kernel, steps) = (kernel(|asm| asm.repeat(2000, |_| {})), 8 * (2 + 3 * 2000));
    for schedule in schedules() {
        let run = |step_limit| Device::new(1, 256).run(&kernel, Schedule { step_limit, ..schedule });
        assert_eq!(run(steps).map(|outcome| outcome.steps), Ok(steps));
        assert_eq!(run(steps / 2).unwrap_err(), Unfinished::StepLimit);
    }
}
