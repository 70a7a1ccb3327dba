//! Branches, calls and returns.

use cuvet_ir::pure::IntOp;
use cuvet_ir::{GridCall, InstrClass, Label, Op, RuntimeCall, Special, Src, SystemCall, WarpOp};

use crate::cubin::relocation;
use crate::lower::algebra::{A, B, C, Condition};
use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::{File, INSTRUCTION_SIZE, Kind, Register};

/// Arguments and results start at `R4`.
pub(super) const FIRST_ARGUMENT: Register = Register { file: File::General, number: Some(4) };

impl Lowering<'_> {
    /// Takes a label of this section and gives its offset.
    pub(super) fn local_label(&mut self) -> Outcome<u32> {
        let operand = self.take()?;
        let Kind::Label(name) = operand.kind else { return operand.rejected() };
        self.section.listing.labels.get(name).copied().map_or_else(|| operand.rejected(), Ok)
    }

    /// Takes a label, of any section or of the driver's, and gives its address.
    fn code_address(&mut self) -> Outcome<u32> {
        if self.patch.is_none() {
            return self.local_label().map(|offset| self.section.address(offset));
        }
        self.take()?;
        Ok(self.take_patch(&relocation::CALL_TARGETS)?.1 as u32)
    }

    fn next_is_register(&self) -> bool {
        self.peek().is_some_and(|operand| operand.register().is_some())
    }

    fn next_address(&self) -> u32 {
        self.section.address(self.offset + INSTRUCTION_SIZE)
    }

    fn jump(&mut self, condition: Condition, address: u32) {
        let label = self.label_at(address);
        self.only_if(condition, |cx| cx.ir.effect(Op::Jump(label), ()));
    }

    /// The cases of a jump to `base` plus a register.
    fn cases(&mut self, base: u32, targets: &[u32]) -> Vec<(u32, Label)> {
        targets.iter().map(|&target| (target.wrapping_sub(base), self.label_at(target))).collect()
    }

    /// What a register is added to: a label after `.REL`, and after `.ABS` a number, if anything.
    fn base_address(&mut self, relative: bool) -> Outcome<u32> {
        match self.peek() {
            _ if relative => self.code_address(),
            Some(_) => Ok(self.integer()? as u32),
            None => Ok(0),
        }
    }

    fn call_driver(&mut self, name: &str) -> Outcome {
        if let Some(call) = RuntimeCall::named(name) {
            return self.call_runtime(call);
        } else if let Some(call) = GridCall::named(name) {
            return self.call_grid_function(name, call);
        }
        let Some(call) = SystemCall::named(name) else {
            self.ir.effect(Op::Unsupported(format!("the device function `{name}`").into()), ());
            return Ok(());
        };
        // A pointer starts at an even register, which leaves a gap after an assertion's line number.
        let (arguments, results) = call.arity();
        let positions = (0..).filter(|&position| call != SystemCall::AssertFail || position != 5).take(arguments);
        let arguments: Vec<Src> =
            positions.map(|position| self.register(FIRST_ARGUMENT, position)).collect::<Outcome<_>>()?;
        let results: Vec<Src> =
            (0..results).map(|position| self.register(FIRST_ARGUMENT, position)).collect::<Outcome<_>>()?;
        let results: Vec<_> = results.into_iter().filter_map(Src::reg).collect();
        self.ir.emit(Op::System(call), &results, &arguments[..]);
        Ok(())
    }
}

/// `[condition,] label`
pub(in crate::lower) fn bra(cx: &mut Lowering) -> Outcome {
    let mut taken = cx.optional_condition()?;
    // `.U` alone promises that all lanes agree.
    let (any, if_divergent) = (cx.has("U") && cx.has("ANY"), cx.choice(&[("DIV", true), ("CONV", false)]));
    if any || if_divergent.is_some() {
        // The warp decides as one, so the guard is an input and all lanes run what follows.
        let guard = Condition::of_guard(cx.ir.guard());
        cx.ir.set_guard(None);
        let willing = cx.combine(A & B, guard, taken);
        taken =
            if any { cx.ir.results(Op::Warp(WarpOp::Any), 1, willing)[0] } else { is_divergent(cx, willing)? }.into();
        taken.inverted = if_divergent == Some(false);
    }
    let target = cx.code_address()?;
    cx.jump(taken, target);
    Ok(())
}

/// `BRA.DIV [member mask,] label`: whether a live member is elsewhere, or here but not `willing`. `.CONV` is the opposite.
fn is_divergent(cx: &mut Lowering, willing: Src) -> Outcome<Src> {
    let members = if cx.next_is_register() { cx.bits()? } else { Src::Imm(u32::MAX) };
    let (live, present) = (cx.ir.special(Special::LiveMask), cx.ir.results(Op::Warp(WarpOp::Ballot), 1, willing)[0]);
    let missing = cx.lookup_bits(A & B & !C, [members, live, present]);
    Ok(cx.ir.value(IntOp::NotEqual, (missing, 0)))
}

/// `[condition,] register offset`: jumps by their sum, to one of the targets that nvdisasm lists.
pub(in crate::lower) fn brx(cx: &mut Lowering) -> Outcome {
    let (condition, distance) = (cx.optional_condition()?, cx.word()?);
    let base = cx.next_address().wrapping_add(cx.base_address(false)?);
    let list = cx.instruction.note.split_once("BRANCH_TARGETS").and_then(|(_, list)| list.split('"').next());
    let section = cx.section;
    let address_of = |name: &str| section.listing.labels.get(name.trim()).map(|&offset| section.address(offset));
    let Some(mut targets) = list.and_then(|list| list.split(',').map(address_of).collect::<Option<Vec<u32>>>()) else {
        return unknown("without a list of targets");
    };
    targets.sort_unstable();
    targets.dedup();
    let cases = cx.cases(base, &targets);
    cx.only_if(condition, |cx| cx.ir.effect(Op::Switch(cases.into()), distance));
    Ok(())
}

/// `[condition,] label` or `[condition,] register [base]`. The caller has put the return address in a register.
pub(in crate::lower) fn call(cx: &mut Lowering) -> Outcome {
    cx.require("NOINC")?;
    cx.ir.attributes().class = InstrClass::Call;
    let (relative, condition, layout) =
        (cx.one_of(&[("REL", true), ("ABS", false)])?, cx.optional_condition()?, cx.layout);
    if !cx.next_is_register() {
        let target = cx.code_address()?;
        return match layout.externals.iter().find(|&&(_, address)| address == u64::from(target)) {
            Some((name, _)) => cx.only_if(condition, |cx| cx.call_driver(name)),
            None => {
                cx.jump(condition, target);
                Ok(())
            }
        };
    }

    let (pointer, base, next) = (cx.word()?, cx.base_address(relative)?, cx.next_address());
    let mut cases = cx.cases(base, &layout.functions);
    let externals = if relative { &[] } else { layout.externals };
    let stubs: Vec<Label> = externals.iter().map(|_| cx.ir.label()).collect();
    cases
        .extend(externals.iter().zip(&stubs).map(|(&(_, address), &stub)| ((address as u32).wrapping_sub(base), stub)));
    cx.only_if(condition, |cx| cx.ir.effect(Op::Switch(cases.into()), pointer));
    cx.ir.set_guard(None);
    for ((name, _), stub) in externals.iter().zip(stubs) {
        cx.jump(Condition::TRUE, next);
        cx.ir.place(stub);
        cx.call_driver(name)?;
    }
    Ok(())
}

/// `[condition,] register base`
pub(in crate::lower) fn ret(cx: &mut Lowering) -> Outcome {
    cx.require("NODEC")?;
    cx.ir.attributes().class = InstrClass::Return;
    let (relative, condition) = (cx.one_of(&[("REL", true), ("ABS", false)])?, cx.optional_condition()?);
    let (address, base) = (cx.word()?, cx.base_address(relative)?);
    let cases = cx.cases(base, &cx.layout.return_sites);
    cx.only_if(condition, |cx| cx.ir.effect(Op::Switch(cases.into()), address));
    Ok(())
}

/// `d[, label]`: the address of the label, or else of this instruction.
pub(in crate::lower) fn lepc(cx: &mut Lowering) -> Outcome {
    let d = cx.destination()?;
    let address = if cx.peek().is_some() { cx.code_address()? } else { cx.section.address(cx.offset) };
    cx.write(d, (address, 0))
}

/// `[condition]`
pub(in crate::lower) fn exit(cx: &mut Lowering) -> Outcome {
    let condition = cx.optional_condition()?;
    cx.only_if(condition, |cx| cx.ir.effect(Op::Exit, ()));
    Ok(())
}

/// `reason`
pub(in crate::lower) fn bpt(cx: &mut Lowering) -> Outcome {
    cx.require("TRAP")?;
    cx.integer()?;
    cx.ir.effect(Op::Trap, ());
    Ok(())
}

/// `nanoseconds`
pub(in crate::lower) fn nanosleep(cx: &mut Lowering) -> Outcome {
    cx.allow(&["SYNCS", "WARP", "RAND"]);
    cx.word()?;
    cx.ir.effect(Op::Sleep, ());
    Ok(())
}
