use cuvet_ptx::{Module, Symbols, lower};

use crate::device::{Device, HEADER, kernel, results};

#[test]
fn modules_share_what_is_visible_and_keep_the_rest() {
    let caller = kernel(
        ".extern .func (.reg .b32 y) get(); .extern .global .u32 common; .global .u32 own = 1;
         .weak .func (.reg .b32 y) choice() { mov.u32 y, 4; }",
        4,
        "ld.global.u32 %r0, [own]; call (%r1), get; ld.global.u32 %r2, [common]; call (%r3), choice;
         st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};",
    );
    let library = format!(
        "{HEADER} .global .u32 own = 2; .visible .global .u32 common = 3;
         .visible .func (.reg .b32 y) get() {{ ld.global.u32 y, [own]; }}
         .visible .func (.reg .b32 y) choice() {{ mov.u32 y, 5; }}"
    );
    assert_eq!(Device::load(&[&library, &caller]).run(1, 4).unwrap(), [1, 2, 3, 5]);
}

const SHARED: &str =
    ".shared .align 4 .b8 a[4]; .visible .shared .align 4 .b8 b[32]; .weak .shared .align 4 .b8 c[100];
    .shared .b8 unused[999]; .extern .shared .align 4 .b8 dynamic[];
    .func (.reg .b32 y) f() { .shared .align 4 .b8 g[16]; mov.u32 y, g; }
    .func (.reg .b32 y) h() { .shared .align 4 .b8 g[68]; mov.u32 y, g; }";
const ADDRESSES: &str = ".shared .align 4 .b8 d[8];
    mov.u32 %r0, a; mov.u32 %r1, b; mov.u32 %r2, c; mov.u32 %r3, d; call (%r5), h; call (%r4), f; mov.u32 %r6, dynamic;";

#[test]
fn shared_variables_lie_where_ptxas_puts_them() {
    assert_eq!(results(SHARED, ADDRESSES), [0x48c, 0x400, 0x420, 0x484, 0x490, 0x4a0, 0x4f0]);
}

#[test]
fn given_shared_addresses_are_kept() {
    struct Given(u32);
    impl Symbols for Given {
        fn variable(&self, _: usize, _: &str) -> Option<u64> {
            None
        }
        fn function_pointer(&self, _: &str) -> Option<u64> {
            None
        }
        fn shared_offset(&self, name: &str) -> Option<u32> {
            (name == "a").then_some(0x500)
        }
        fn dynamic_shared_start(&self) -> Option<u32> {
            Some(self.0)
        }
    }
    let module = Module::parse(kernel(SHARED, 1, "mov.u32 %r0, b; mov.u32 %r0, a; mov.u32 %r0, dynamic;")).unwrap();
    let addresses = |start: u32| {
        let program = lower(&[&module], "k", &Given(start)).unwrap();
        program.functions[0].object_uses[1..].iter().map(|one| one.object.address).collect::<Vec<_>>()
    };
    assert_eq!(addresses(0x600), [0x504, 0x500, 0x600]);
    assert_eq!(addresses(0x510), [0x504, 0x500, 0x530]);
}
