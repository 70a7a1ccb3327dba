//! The engine on IR that is written here, with no compiler in between.

mod counting;
mod differential;
mod external;
mod generate;
mod hooks;
mod memory;
mod scalar;
mod scheduling;
mod support;

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "OperandCount")]
fn a_debug_build_verifies_each_kernel() {
    support::kernel(|asm| asm.emit(cuvet_ir::Op::Sleep, &[], 1));
}
