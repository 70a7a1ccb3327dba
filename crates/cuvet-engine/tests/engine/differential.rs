//! Holds the engine against the scalar interpreter, on generated programs and in every order.

use std::cell::Cell;

use cuvet_device::memory::{Kind, Overlay, Snapshot, View};
use cuvet_engine::{Failure, Kernel, Observer, Schedule, Simd};
use cuvet_ir::{Function, Instr, Op};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::generate::{BLOCK_BYTES, Case, case, faulty_case};
use crate::scalar::{State, StepError};
use crate::support::{Device, schedules};

const FILL: u8 = 0xa5;

/// Watches without acting, which takes the engine off its fast path.
struct Watch(fn(&Op) -> bool);

impl Observer for Watch {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        self.0(&instr.op)
    }
}

/// Gives whether the case ends in a fault.
fn check(case: &Case, rotation: usize) -> Result<bool, TestCaseError> {
    let size = (case.grid.x * BLOCK_BYTES) as usize;
    // An odd period gives neighbouring items of any size different values.
    let period: Vec<u8> = (0..4099u32).map(|index| ((index * index).wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let input = period.repeat(size.div_ceil(period.len()))[..size].to_vec();
    let (program, device) = (case.program(), Device::with(case.grid, case.block, size, Kind::Device));
    let mut state = State::new(&program, [case.grid, case.block], device.buffer, input.clone(), FILL);
    let expected = match state.run() {
        Ok(()) => None,
        Err(StepError::Fault(fault)) => Some(Failure::Fault(fault)),
        Err(StepError::Deadlock) => panic!("the generator made a deadlock"),
    };

    let kernels: Vec<_> =
        Simd::available().into_iter().map(|simd| (simd, Kernel::new(program.clone(), simd))).collect();
    let (accesses, everything) =
        (Watch(|op| matches!(op, Op::Store(_) | Op::Barrier(_) | Op::Jump(_))), Watch(|_| true));
    let observers: [Option<&dyn Observer>; 5] = [None, Some(&accesses), None, Some(&everything), None];
    // The other choices have periods of their own, so that over the cases each meets every order.
    for (schedule, turn) in schedules().zip(rotation..) {
        let ((simd, kernel), observer) = (&kernels[turn % kernels.len()], observers[turn % observers.len()]);
        let schedule = Schedule { threads: 1 + turn % 7 % 2, fill: FILL, ..schedule };
        device.memory.write(device.buffer, &input).unwrap();
        let snapshot = Snapshot::new(&device.memory);
        let overlay = Overlay::new(&snapshot);
        let view = if turn % 11 < 3 { View::Overlay(&overlay) } else { View::Real(&device.memory) };
        let how = format!("{}, turn {turn}, {schedule:?}", simd.name());

        let ending = kernel.run(&device.launch(), view, &schedule, observer);
        prop_assert_eq!(ending.as_ref().map(|outcome| &outcome.failure), Ok(&expected), "{}", how);
        if expected.is_some() {
            continue;
        }
        let bytes = device.bytes(view);
        let first_difference = || bytes.iter().zip(&state.global).position(|(got, meant)| got != meant);
        prop_assert!(bytes == state.global, "byte {:?} differs with {}", first_difference(), how);
        if !schedule.late_branch_first {
            prop_assert_eq!(ending.unwrap().steps, state.warp_instructions, "steps with {}", how);
        }
    }
    Ok(expected.is_some())
}

/// Gives how many of the cases end in a fault.
fn check_all(cases: u32, strategy: impl Strategy<Value = Case>) -> u32 {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    };
    let faults = Cell::new(0);
    let result = TestRunner::new(config).run(&(strategy, 0..3 * 5 * 7 * 11usize), |(case, rotation)| {
        faults.set(faults.get() + u32::from(check(&case, rotation)?));
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
    faults.get()
}

#[test]
fn memory_and_steps_agree_with_the_scalar_interpreter() {
    assert_eq!(check_all(200, case()), 0);
}

#[test]
fn faults_agree_with_the_scalar_interpreter() {
    let faults = check_all(100, faulty_case());
    assert!(faults > 80, "only {faults} cases reach their mistake");
}
