use crate::device::{complaint, results};

#[test]
fn each_level_of_a_recursion_has_its_own_frame() {
    let sum = ".func (.param .b32 total) sum(.param .b32 n) {
        .local .align 16 .b32 kept; .reg .b32 a, b; .reg .pred done;
        ld.param.u32 a, [n]; st.local.u32 [kept], a; mov.u32 b, 0; setp.eq.u32 done, a, 0; @done bra End;
        { .param .b32 x, y; sub.u32 a, a, 1; st.param.b32 [x], a; call (y), sum, (x); ld.param.b32 b, [y]; }
        End: ld.local.u32 a, [kept]; add.u32 a, a, b; st.param.b32 [total], a; }";
    assert_eq!(results(sum, "call (%r0), sum, (10);"), [55]);
    assert!(complaint(sum, "call (%r0), sum, (1000);").contains("StackOverflow"));
}

#[test]
fn a_struct_is_passed_in_pieces_and_can_be_indexed() {
    let pick = ".func (.param .align 2 .b8 pair[4]) pick(.param .align 2 .b8 bytes[6], .reg .b64 index) {
        .reg .b64 a; .reg .b16 x, y;
        mov.b64 a, bytes; add.u64 a, a, index; ld.local.u8 x, [a]; ld.param.u16 y, [bytes+2];
        st.param.v2.b16 [pair], {x, y}; ret; }";
    let body = ".param .align 2 .b8 given[6], got[4];
        st.param.b8 [given+5], 0x99; st.param.v2.b8 [given+2], {0x11, 0x82}; st.param.b8 [given+4], 7;
        call (got), pick, (given, 5); ld.param.b32 %r0, [got]; ld.param.s8 %r1, [got+3];";
    assert_eq!(results(pick, body), [0x8211_0099, 0xffff_ff82]);
}

#[test]
fn alloca_is_kept_across_calls_and_given_back() {
    let scribble = ".func scribble() { .local .b32 own[4]; st.local.u32 [own+12], 9; }";
    let body =
        "stacksave.u64 %d0; alloca.u64 %d1, 20, 32; st.local.u32 [%d1], 5; call scribble; ld.local.u32 %r0, [%d1];
        cvt.u32.u64 %r1, %d1; and.b32 %r1, %r1, 31;
        stackrestore.u64 %d0; alloca.u64 %d2, 20, 32; sub.u64 %d2, %d2, %d1; cvt.u32.u64 %r2, %d2;";
    assert_eq!(results(scribble, body), [5, 0, 0]);
}

#[test]
fn pointers_to_functions_come_from_code_and_from_data() {
    let before = ".func (.reg .b32 y) twice(.reg .b32 x) { add.u32 y, x, x; }
        .func (.reg .b32 y) square(.reg .b32 x) { mul.lo.u32 y, x, x; }
        .extern .func (.param .b64 block) malloc(.param .b64 size);
        .global .u64 table[1] = {square};";
    let body = "unary: .callprototype (.reg .b32 _) _ (.reg .b32 _); known: .calltargets square;
        allocator: .callprototype (.param .b64 _) _ (.param .b64 _);
        mov.u64 %d0, twice; call (%r0), %d0, (5), unary;
        ld.global.u64 %d0, [table]; call (%r1), %d0, (5), known;
        mov.u64 %d0, malloc; call (%d1), %d0, (4), allocator; st.u32 [%d1], 3; ld.u32 %r2, [%d1];";
    assert_eq!(results(before, body), [10, 25, 3]);
}

#[test]
fn a_call_must_match_the_declaration() {
    let message = complaint(".func f(.param .b64 wide) { ret; }", ".param .b32 narrow; call f, (narrow);");
    assert!(message.contains("`narrow`"), "{message}");
}
