//! Hooks through which others watch, or steer, chosen instructions.
//!
//! Several observers can share a run. An instruction that is not watched costs nothing. Watching one that the
//! simplifier may change makes the launch run the kernel as it was lowered.

mod context;

use cuvet_ir::{Function, Instr, Program};

use crate::state::{Listener, Shown, Watch};
pub use context::{AddressRun, InstrContext};

/// Called from every thread that runs the launch.
pub trait Observer: Sync {
    /// Asked once for each instruction, before the launch. The others run at full speed.
    fn watches(&self, function: &Function, instr: &Instr) -> bool;

    /// Whether it needs [`Observer::after`] for an instruction that it watches. Doing without is quicker.
    fn watches_results(&self, _instr: &Instr) -> bool {
        true
    }

    /// For an instruction with a guard, with all the lanes that test it, whether or not it holds for any.
    fn guard(&self, _cx: &mut InstrContext<'_, '_>) {}

    /// The sources can be read. Each thread that ends comes here once, at an `Exit` or at a `Return` of depth 0.
    fn before(&self, _cx: &mut InstrContext<'_, '_>) {}

    /// The results can be read and replaced. A lane that has to wait gets here when it is released.
    /// Jumps, calls and returns have no `after`.
    fn after(&self, _cx: &mut InstrContext<'_, '_>) {}
}

/// Shows a launch to its observers, in their order.
pub(crate) struct Hooks<'a>(&'a [&'a dyn Observer]);

impl<'a> Hooks<'a> {
    pub(crate) fn new(observers: &'a [&'a dyn Observer]) -> Self {
        assert!(observers.len() <= u8::BITS as usize, "each observer has a bit of a byte");
        Hooks(observers)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// By function and instruction. It is empty if there are no observers.
    pub(crate) fn watched(&self, program: &Program) -> Vec<Vec<Watch>> {
        let watch = |function, instr| {
            let watchers = self.0.iter().enumerate().filter(|(_, observer)| observer.watches(function, instr));
            watchers.fold(Watch::default(), |all, (index, observer)| Watch {
                before: all.before | 1 << index,
                after: all.after | u8::from(observer.watches_results(instr)) << index,
            })
        };
        let functions = program.functions.iter().filter(|_| self.count() > 0);
        functions.map(|function| function.code.iter().map(|instr| watch(function, instr)).collect()).collect()
    }

    #[inline(always)]
    fn call(&self, shown: Shown, observers: u8, hook: impl Fn(&dyn Observer, &mut InstrContext<'_, '_>)) {
        let cx = &mut InstrContext::new(shown);
        for index in cuvet_ir::lanes_of(observers.into()) {
            cx.observer = index;
            hook(self.0[index], cx);
        }
    }
}

impl Listener for Hooks<'_> {
    fn guard(&self, shown: Shown, observers: u8) {
        self.call(shown, observers, |observer, cx| observer.guard(cx));
    }

    fn before(&self, shown: Shown, observers: u8) {
        self.call(shown, observers, |observer, cx| observer.before(cx));
    }

    fn after(&self, shown: Shown, observers: u8) {
        self.call(shown, observers, |observer, cx| observer.after(cx));
    }
}
