//! Calls, to the program's own functions and to those that no module defines.

use cuvet_ir::{Builder, Callee, Function, GridCall, Op, RuntimeCall, Src, SystemCall, ValueKind};

use crate::lower::context::Lowering;
use crate::lower::frame::{Home, words_of};
use crate::lower::operands::{Words, rejected};
use crate::lower::scopes::Meaning;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Declaration, Operand, Signature, Type};

/// Calls a function that no module defines, and gives its results. This is the one place that binds such names,
/// the hooks of clang's sanitizers (`__ubsan_*`) included.
fn call_external(ir: &mut Builder, signature: &Signature, arguments: &[Src]) -> Words {
    let results = signature.results.iter().map(words_of).sum();
    if let Some(call) = GridCall::named(&signature.name).filter(|call| call.result_words() == results) {
        return ir.grid_call(call);
    }
    let fits = |call: &RuntimeCall| call.parameter_words() <= arguments.len() && call.result_words() == results;
    if let Some(call) = RuntimeCall::named(&signature.name).filter(fits) {
        return ir.runtime_call(call, &arguments[..call.parameter_words()]);
    }
    match SystemCall::named(&signature.name).map(|call| (call, call.arity())) {
        // `__assertfail` has a last argument, the size of a character, which is always 1.
        Some((call, (reads, writes))) if reads <= arguments.len() && writes == results => {
            ir.results(Op::System(call), writes, &arguments[..reads])
        }
        None if signature.name.starts_with("__ubsan_handle_") && results == 0 => {
            ir.results(Op::Hook(signature.name.as_str().into()), 0, arguments)
        }
        _ => {
            ir.effect(Op::Unsupported(format!("the device function `{}`", signature.name).into()), ());
            Words::from_elem(Src::ZERO, results)
        }
    }
}

/// What a pointer to an undefined function leads to.
pub(in crate::lower) fn stand_in(mut ir: Builder, signature: &Signature) -> Function {
    let words = 1 + signature.parameters.iter().map(words_of).sum::<usize>() as u32;
    let first = ir.variable("arguments", words, ValueKind::Bits);
    (0..words).for_each(|word| ir.parameter(first.plus(word)));
    let arguments: Words = (1..words).map(|word| first.plus(word).into()).collect();
    let results = call_external(&mut ir, signature, &arguments);
    ir.effect(Op::Return, &results[..]);
    ir.finish()
}

impl<'a> Lowering<'a> {
    fn optional_list(&mut self) -> &'a [Operand<'a>] {
        let Some((Operand::List(list), rest)) = self.operands.split_first() else { return &[] };
        self.operands = rest;
        list
    }

    /// The register or parameter that stands for `formal` in a call.
    fn actual(&self, operand: &Operand<'a>, formal: &Declaration) -> Outcome<(usize, u32)> {
        if let Operand::Name(name) = operand
            && let Some(Meaning::Local(local, number)) = self.scopes.find(name, self.statement)
            && matches!(self.frame.homes[local], Home::Registers | Home::Pieces | Home::Stack(_))
            && words_of(self.scopes.locals[local].declaration) == words_of(formal)
        {
            return Ok((local, number));
        }
        unknown(format!("`{operand}`, which does not match `{}`", formal.name))
    }

    fn argument(&mut self, operand: &Operand<'a>, formal: &Declaration) -> Outcome<Words> {
        match self.actual(operand, formal) {
            Ok((local, number)) => Ok(self.read_local(local, number)),
            Err(_) if formal.size() == formal.ty.bytes().into() => self.value_of(operand, formal.ty),
            Err(mismatch) => Err(mismatch),
        }
    }

    /// Takes the prototype or the list of targets that ends an indirect call.
    fn prototype(&mut self) -> Outcome<&'a Signature> {
        let name = self.name()?;
        let signature = match self.scopes.find(name, self.statement) {
            Some(Meaning::CallPrototype(signature)) => Some(signature),
            Some(Meaning::CallTargets([first, ..])) => {
                self.link.function(self.unit.module, first).map(|(_, function)| function.signature)
            }
            _ => None,
        };
        signature.map_or_else(|| rejected(&Operand::Name(name)), Ok)
    }
}

/// `[(results),] function or pointer[, (arguments)][, prototype]`
pub(in crate::lower) fn call(cx: &mut Lowering) -> Outcome {
    cx.allow(&["uni"]);
    let (results, name, arguments) = (cx.optional_list(), cx.name()?, cx.optional_list());
    let (callee, signature, mut words) = match cx.link.function(cx.unit.module, name) {
        Some((module, function)) => {
            let id = cx.link.id_of(module, function).filter(|_| function.is_defined() && !function.signature.is_kernel);
            (id.map(Callee::Direct), function.signature, Words::new())
        }
        None => (Some(Callee::Indirect), cx.prototype()?, cx.value_of(&Operand::Name(name), Type::B64)?),
    };
    if (arguments.len(), results.len()) != (signature.parameters.len(), signature.results.len()) {
        return unknown(format!("operands that do not match the declaration of `{name}`"));
    }
    words.extend(callee.map(|_| cx.frame.stack_pointer));
    for (operand, formal) in arguments.iter().zip(&signature.parameters) {
        words.extend(cx.argument(operand, formal)?);
    }
    let returned = match callee {
        Some(callee) => cx.ir.results(Op::Call(callee), signature.results.iter().map(words_of).sum(), &words[..]),
        None => call_external(&mut cx.ir, signature, &words),
    };
    let mut rest = &returned[..];
    for (operand, formal) in results.iter().zip(&signature.results) {
        let ((local, number), (own, after)) = (cx.actual(operand, formal)?, rest.split_at(words_of(formal)));
        cx.write_local(local, number, own);
        rest = after;
    }
    Ok(())
}
