//! What recordings of single instructions cannot show: registers, addresses and the order of blocks.

use crate::device::{per_thread, results};

#[test]
fn narrow_values_extend_into_wider_registers_by_their_type() {
    let body = ".local .align 4 .b8 cell[4]; st.local.v2.u16 [cell], {0x80f0, 0x7f81};
        ld.local.s8 %d0, [cell]; mov.b64 {%r0, %r1}, %d0;
        ld.local.s8 %h0, [cell+1]; cvt.u32.u16 %r2, %h0;
        ld.local.v4.s8 {%r3, _, %r4, %r5}, [cell];
        ld.local.u32 %d1, cell[0]; mov.b64 {_, %r6}, %d1;";
    assert_eq!(results("", body), [0xffff_fff0, u32::MAX, 0xff80, 0xffff_fff0, 0xffff_ff81, 0x7f, 0]);
}

#[test]
fn an_instruction_reads_before_it_writes() {
    let body = "mov.u32 %r0, 1; mov.u32 %r1, 2; mov.v2.u32 {%r0, %r1}, {%r1, %r0};
        setp.eq.u32 %p0, 0, 0; @%p0 setp.ne.u32 %p0|%p1, 0, 0; selp.u32 %r2, 7, 8, %p1;";
    assert_eq!(results("", body), [2, 1, 7]);
}

#[test]
fn vector_and_wide_registers_have_parts() {
    let body = ".reg .v2 .b32 v; .reg .b128 q; mov.v2.u32 v, {3, 4}; add.u32 v.g, v.y, v.x;
        mov.b64 %d0, v; mov.b128 q, {5, %d0}; mov.b128 {%d1, %d2}, q; mov.b64 {%r0, %r1}, %d2; cvt.u32.u64 %r2, %d1;";
    assert_eq!(results("", body), [3, 7, 5]);
}

#[test]
fn an_inner_scope_hides_a_name_only_from_its_declaration_on() {
    let body =
        "mov.u32 %r0, 1; { add.u32 %r0, %r0, 1; .reg .b32 %r0; mov.u32 %r0, 9; bra L; trap; L: mov.u32 %r1, %r0; }
        { bra L; trap; L: }";
    assert_eq!(results("", body), [2, 9]);
}

#[test]
fn generic_addresses_reach_every_space() {
    let body = ".shared .b32 s; .local .b32 l;
        cvta.shared.u64 %d0, s; st.u32 [%d0], 1; ld.shared.u32 %r0, [s];
        mov.u64 %d1, l; cvta.local.u64 %d1, %d1; st.u32 [%d1], 2; cvta.to.local.u64 %d2, %d1; ld.local.u32 %r1, [%d2];
        cvta.const.u64 %d3, c+4; ld.u32 %r2, [%d3];
        mov.u32 %r3, c; ld.const.u32 %r3, [%r3];
        isspacep.shared %p0, %d0; isspacep.global %p1, %d1; isspacep.const %p2, %d3; isspacep.const %p3, %out;
        selp.u32 %r4, 1, 0, %p0; selp.u32 %r5, 1, 0, %p1; selp.u32 %r6, 1, 0, %p2; selp.u32 %r7, 1, 0, %p3;";
    assert_eq!(results(".const .u32 c[2] = {4, 3};", body), [1, 2, 3, 4, 1, 0, 1, 0]);
}

#[test]
fn a_jump_table_sends_each_thread_its_own_way() {
    let body =
        "table: .branchtargets B, A, B; brx.idx %t, table; A: mov.u32 %r0, 10; bra End; B: mov.u32 %r0, 20; End:";
    assert_eq!(per_thread(3, body), [20, 10, 20]);
}

#[test]
fn threads_meet_at_a_join_that_is_written_before_its_branch() {
    let body = "setp.eq.u32 %p0, %t, 1; @%p0 bra Rare;
        Join: activemask.b32 %r0; bra End;
        Rare: bra Join;
        End:";
    assert_eq!(per_thread(3, body), [7; 3]);
}

#[test]
fn threads_that_skip_ahead_in_a_loop_wait_for_the_others() {
    let body = "mov.u32 %r0, -1; mov.u32 %r1, 0; bra Head;
        Exit: bra End;
        Head: activemask.b32 %r2; and.b32 %r0, %r0, %r2; add.u32 %r1, %r1, 1;
            setp.eq.u32 %p0, %r1, %t; @%p0 bra Head;
            setp.gt.u32 %p1, %r1, 4; @%p1 bra Exit; bra Head;
        End:";
    assert_eq!(per_thread(4, body), [15; 4]);
}

#[test]
fn a_partial_copy_reads_no_further_than_it_must() {
    let body = ".shared .align 16 .b32 s[4]; st.shared.v4.u32 [s], {-1, -1, -1, -1}; mov.u32 %r8, 7;
        cp.async.cg.shared.global [s], [g], 16, %r8; cp.async.wait_all; ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [s];";
    assert_eq!(results(".global .align 16 .b8 g[7] = {1, 2, 3, 4, 5, 6, 7};", body), [0x0403_0201, 0x07_0605, 0, 0]);
}

/// The forms of `video_departures.cu`, whose recording has what a GPU gives instead.
#[test]
fn scalar_video_instructions_follow_the_manual() {
    let cases: [(&str, [u32; 3], u32); 9] = [
        ("vadd.u32.u32.u32 %r0.h1, a, b, c", [1, 1, 0x1234], 0x2_1234),
        ("vadd.u32.u32.u32.sat %r0, a, b", [u32::MAX, 1, 0], u32::MAX),
        ("vsub.s32.s32.s32.sat %r0.b0, a, b, c", [1, 2, 0], 0xff),
        ("vshr.u32.u32.u32.sat.wrap %r0.b0, a, b, c", [0x100, 0, 0], 0xff),
        ("vadd.u32.u32.u32.max %r0, a, b, c", [1 << 31, 0, 0x9000_0000], 0x9000_0000),
        ("vsub.u32.u32.u32.min %r0, a, b, c", [1, 2, 5], u32::MAX),
        ("vset.s32.s32.eq.min %r0, a, b, c", [1, 1, u32::MAX], 1),
        ("vmad.u32.u32.u32.shr15 %r0, a, b, c", [1 << 31, 1, 0], 0x1_0000),
        ("vmad.u32.u32.u32.sat %r0, a, b, c", [0, 0, 1 << 31], 1 << 31),
    ];
    for (instruction, [a, b, c], expected) in cases {
        let body = format!(".reg .b32 a, b, c; mov.b32 a, {a}; mov.b32 b, {b}; mov.b32 c, {c}; {instruction};");
        assert_eq!(results("", &body), [expected], "{instruction}");
    }
}
