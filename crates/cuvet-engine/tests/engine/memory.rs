//! Views of memory, and what the generated programs leave out.

use cuvet_device::memory::{Overlay, Snapshot, View};
use cuvet_engine::{AccessKind, FaultKind, Kernel, Schedule};
use cuvet_ir::address_map::STACK_TOP;
use cuvet_ir::pure::IntOp;
use cuvet_ir::{Access, Op, Origin, Space, Special, Update};

use crate::support::{Device, THREAD, fault_of, kernel, schedules};

fn increment_each() -> Kernel {
    kernel(|asm| {
        let thread = asm.special(THREAD);
        let old = asm.increment(thread);
        let above = asm.value(IntOp::Add, (thread, 512));
        asm.store(above, old);
    })
}

#[test]
fn an_overlay_leaves_real_memory_alone() {
    let device = Device::new(1, 300);
    device.memory.fill(device.buffer, 4 * Device::WORDS as u64, 1).unwrap();
    let snapshot = Snapshot::new(&device.memory);
    let overlay = Overlay::new(&snapshot);
    increment_each().run(&device.launch(), View::Overlay(&overlay), &Schedule::default(), None).unwrap();
    assert_eq!(device.words(View::Overlay(&overlay))[299..301], [0x0101_0102, 0x0101_0101]);
    assert_eq!(device.words(View::Real(&device.memory)), [0x0101_0101; Device::WORDS]);
}

#[test]
fn a_replay_starts_from_the_memory_that_the_recorded_run_found() {
    let (device, kernel) = (Device::new(1, 300), increment_each());
    let snapshot = Snapshot::new(&device.memory);
    kernel.run(&device.launch(), View::Recorded(&snapshot), &Schedule::default(), None).unwrap();
    let overlay = Overlay::new(&snapshot);
    kernel.run(&device.launch(), View::Overlay(&overlay), &Schedule::default(), None).unwrap();
    let real = device.words(View::Real(&device.memory));
    assert_eq!((real[0], real[512]), (1, 0));
    assert_eq!(device.words(View::Overlay(&overlay)), real);
}

#[test]
fn uninitialized_registers_and_memory_hold_the_fill_in_every_block() {
    let kernel = kernel(|asm| {
        let register = asm.variable();
        asm.store(0, register);
        asm.set(register, IntOp::Move, 1);
        for (index, space, address) in [(1, Space::Shared, 0), (2, Space::Local, STACK_TOP - 4)] {
            let [value] = asm.results(Op::Load(Access::new(space, 4, 0)), address);
            asm.store(index, value);
            asm.emit(Op::Store(Access::new(space, 4, 0)), &[], (address, register));
        }
    });
    for schedule in schedules() {
        assert_eq!(Device::new(2, 1).output(&kernel, Schedule { fill: 0x5a, ..schedule })[..3], [0x5a5a_5a5a; 3]);
    }
}

#[test]
fn a_uniform_register_is_written_for_the_whole_warp() {
    let kernel = kernel(|asm| {
        let (thread, warp, uniform) = (asm.special(THREAD), asm.special(Special::WarpId), asm.value(IntOp::Move, 0));
        let writes = asm.value(IntOp::Equal, (thread, 40));
        asm.ir.begin(Origin::default());
        asm.ir.set_guard(Some(cuvet_ir::Guard { reg: writes, negated: false }));
        asm.ir.set_per_warp(true);
        asm.ir.emit(Op::Pure(IntOp::Add.into()), &[uniform], (warp, 6));
        asm.store(thread, uniform);
    });
    for schedule in schedules() {
        assert_eq!(Device::new(1, 96).output(&kernel, schedule)[..96], [[0; 32], [7; 32], [0; 32]].concat());
    }
}

#[test]
fn an_atomic_on_local_memory_is_a_fault() {
    let add = Op::Atomic(Access::new(Space::Local, 4, 0), Update::everywhere(IntOp::Add));
    let ending = Device::new(1, 32).run(&kernel(|asm| asm.emit(add, &[], (STACK_TOP - 4, 1))), Schedule::default());
    assert_eq!(fault_of(ending).kind, FaultKind::WrongSpace { access: AccessKind::Atomic, space: Space::Local });
}

#[test]
fn an_access_below_the_stack_limit_is_an_overflow() {
    let run = |depth: u32| {
        let kernel = kernel(|asm| asm.emit(Op::Store(Access::new(Space::Local, 4, 0)), &[], (STACK_TOP - depth, 1)));
        Device::new(1, 32).run(&kernel, Schedule::default())
    };
    assert_eq!(run(1024).unwrap().failure, None);
    assert_eq!(fault_of(run(1028)).kind, FaultKind::StackOverflow);
}
