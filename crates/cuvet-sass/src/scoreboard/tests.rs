//! Each case is a listing. `w0`, `r1` and `wait2` before the `|` give an instruction's control bits.

use super::*;
use crate::cubin::CodeSection;

/// Each hazard's register, with the indices of its two instructions.
fn check(listing: &str) -> Vec<String> {
    let (mut text, mut section) = ("\t.section\t.text.k,\n".to_owned(), CodeSection::default());
    for line in listing.split(';').map(str::trim) {
        let Some((bits, instruction)) = line.split_once('|') else {
            section.functions.extend(line.starts_with('$').then(|| (section.code.bytes.len() as u64, line.into())));
            text += &format!("{line}:\n");
            continue;
        };
        let numbers = |name| bits.split(' ').filter_map(move |word| word.strip_prefix(name)?.parse::<u8>().ok());
        let waits = numbers("wait").map(|number| 1 << number).sum();
        text += &format!("/*{:04x}*/ {instruction} ;\n", section.code.bytes.len());
        section
            .code
            .bytes
            .extend(Control { write: numbers("w").next(), read: numbers("r").next(), waits }.encode([0; 16]));
    }
    let disassembly = Disassembly::new(text);
    let listing = disassembly.listing("k", section.code.bytes.len()).unwrap();
    let describe =
        |one: Hazard| format!("{} {}-{}", one.register, one.producer.position / 16, one.consumer.position / 16);
    hazards(&Graph::new(86, &[(&section, listing)])).into_iter().map(describe).collect()
}

macro_rules! cases {
    ($($name:ident: $listing:expr => $hazards:expr;)+) => {$(
        #[test]
        fn $name() {
            let expected: &[&str] = &$hazards;
            assert_eq!(check($listing), expected);
        }
    )+};
}

cases! {
    a_wait_covers_a_load: "w0| LDG.E R0, [R2.64]; wait0| MOV R1, R0" => [];
    another_scoreboard_does_not: "w0| LDG.E R0, [R2.64]; wait1| MOV R1, R0" => ["R0 0-1"];
    a_load_needs_a_scoreboard: "| LDG.E R0, [R2.64]; wait0| MOV R1, R0" => ["R0 0-1"];
    so_does_slow_double_precision: "| DADD R0, R2, R4; | MOV R6, R1" => ["R1 0-1"];
    a_result_may_not_be_overwritten: "w0| LDS.128 R4, [R0]; | MOV R8, RZ; | MOV R7, RZ" => ["R7 0-2"];
    nor_may_an_operand: "r0| STG.E desc[UR4][R2.64], R5; | MOV R0, R5; | MOV R3, RZ" => ["R3 0-2"];
    a_result_implies_that_the_operands_are_read: "w0 r1| LDS R0, [R2]; wait0| MOV R2, RZ" => [];
    the_reverse_does_not_hold: "w0 r1| LDS R0, [R2]; wait1| MOV R2, R0" => ["R0 0-1"];
    a_uniform_operand_is_read_at_issue: "w0 r1| POPC R0, UR4; | UMOV UR4, URZ" => [];
    but_not_by_a_bulk_copy: "r0| UBLKCP.S.G [UR6], [UR4], UR8; | UMOV UR8, URZ" => ["UR8 0-1"];
    a_guard_is_read: "w0| FCHK P0, R0, R1; | @P0 EXIT" => ["P0 0-1"];
    a_descriptor_is_read: "w0| LDCU.64 UR4, c[0x0][0x358]; w1| LDG.E R0, desc[UR4][R2.64]" => ["UR4 0-1"];
    a_wide_addend_is_a_pair: "w0| LDC R5, c[0x0][0x0]; | IMAD.WIDE R2, R0, R1, R4" => ["R5 0-1"];
    a_fragment_is_as_wide_as_its_shape:
        "w0| LDS R7, [R0]; w1| LDS R10, [R0]; | HMMA.16816.F32 R12, R4, R8, R12" => ["R7 0-2"];

    shared_loads_end_in_order: "| LDS R0, [R2]; w0| LDS R1, [R2]; wait0| MOV R3, R0" => [];
    global_loads_do_not: "| LDG.E R0, [R2.64]; w0| LDG.E R1, [R2.64]; wait0| MOV R4, R0" => ["R0 0-2"];
    but_read_in_order: "| STG.E [R2.64], R0; w0| LDS R0, [R4]; wait0| MOV R2, RZ" => [];
    a_global_load_waits_for_a_store: "r0| STG.E [R2.64], R0; w1| LDG.E R0, [R4.64]" => ["R0 0-1"];
    two_units_have_no_order: "| MUFU.RCP R0, R1; w0| LDS R2, [R3]; wait0| MOV R4, R0" => ["R0 0-2"];
    a_blocking_barrier_ends_reads: "| STS [R0], R1; | BAR.SYNC 0x0; | MOV R1, RZ" => [];
    a_generic_atomic_tells_its_space_early: "r0| ATOM.E.ADD P0, RZ, [R2.64], R4; wait0| @P0 EXIT" => [];
    a_partial_wait_leaves_the_latest:
        "w0| LDS R0, [R2]; w0| LDS R1, [R2]; | DEPBAR.LE SB0, 0x1; | IADD3 R3, R0, R1, RZ" => ["R1 1-3"];
    a_partial_wait_lists_whole_ones: "w2| LDS R0, [R2]; | DEPBAR.LE SB0, 0x1, {3,2}; | MOV R3, R0" => [];

    a_branch_may_skip_the_wait: "w0| S2R R0, SR_TID.X; | @P0 BRA `(.a); wait0| NOP; .a; | MOV R1, R0" => ["R0 0-3"];
    a_loop_carries_a_load: ".a; | MOV R1, R0; w0| LDS R0, [R2]; | @P0 BRA `(.a); | EXIT" => ["R0 1-0"];
    a_jump_table_is_followed:
        "w0| LDS R0, [R2]; | BRX R4 -0x20 (*\"BRANCH_TARGETS .a,.b\"*); .a; | EXIT; .b; | MOV R1, R0" => ["R0 0-3"];
    opposite_guards_do_not_conflict: "w0| @P0 LDS R0, [R2]; | @!P0 MOV R0, RZ" => [];
    unless_the_predicate_changes:
        "w0| @P0 LDS R0, [R2]; | ISETP.EQ.AND P0, PT, R4, RZ, PT; | @!P0 MOV R0, RZ" => ["R0 0-2"];
    a_callee_may_wait: "w0| LDS R0, [R2]; | CALL.REL.NOINC `($f); | MOV R1, R0; | EXIT; $f; wait0| RET.REL R4" => [];
    or_leave_a_result_outstanding:
        "| CALL.REL.NOINC `($f); | MOV R1, R0; | EXIT; $f; w0| LDS R0, [R2]; | RET.REL R4" => ["R0 3-1"];
    a_call_returns_to_its_own_site:
        "| CALL.REL `($f); | MOV R1, R0; w0| LDS R0, [R2]; | CALL.REL `($f); | EXIT; $f; | RET.REL R4" => [];
    recursion_ends: "$f; w0| LDS R0, [R2]; | @P0 CALL.REL `($f); | RET.REL R4" => [];
    an_unknown_opcode_may_wait: "w0| LDS R0, [R2]; | NOVEL R0; | MOV R1, R0" => [];
    so_may_a_call_through_a_pointer: "w0| LDS R0, [R2]; | CALL.ABS.NOINC R4; | MOV R1, R0" => [];
}

#[test]
fn control_bits_are_read_from_an_encoding() {
    // `LDC.64 R2, c[0x0][R2+0x210]` that waits on SB2, with SB0 for its result and SB1 for its operand.
    let encoding = (0x0042_2400_0000_0a00_u128 << 64 | 0x0000_8400_0202_7b82).to_le_bytes();
    let control = Control { write: Some(0), read: Some(1), waits: 0b100 };
    assert_eq!(Control::decode(encoding), control);
    assert_eq!(control.encode(Control::default().encode(encoding)), encoding);
}

#[test]
fn calls_that_double_at_each_level_are_not_followed_one_by_one() {
    let function = |n: u32| format!("$f{n}; | @P0 CALL.REL `($f{0}); | @P1 CALL.REL `($f{0}); | RET.REL R4;", n + 1);
    let calls: String = (0..64).map(function).collect();
    assert_eq!(check(&format!("| LDC R1, c[0x0][0x28]; {calls} $f64; | RET.REL R4")), [""; 0]);
}
