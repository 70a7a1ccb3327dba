//! Shows where wrong code first goes wrong, and what comes of it.
//!
//! This is dynamic backward slicing from the first wrong store, in one thread at a time. It needs line tables to pair
//! the two levels, and only words a finding: it never decides who is blamed.

mod naming;
mod search;
mod trace;

use cuvet_engine::Failure;
use cuvet_ir::ValueKind;
use cuvet_report::Finding;

use crate::compare::{Difference, first_other_request};
use crate::explain::{self, instruction};
use crate::replay::{Replayer, VariantRun};
use crate::variants::LoweredKernel;
use search::{Lead, Search};
use trace::{Operand, Step};

/// Two levels that disagree. One of them is the shipped PTX.
pub(crate) struct Pair<'a> {
    pub(crate) replayer: Replayer<'a>,
    pub(crate) right: &'a VariantRun<'a>,
    pub(crate) wrong: &'a VariantRun<'a>,
    /// Such as "the PTX".
    pub(crate) right_name: &'a str,
    pub(crate) wrong_name: &'a str,
}

pub(crate) fn show(mut finding: Finding, pair: &Pair, difference: &Difference) -> Finding {
    let (job, search) = (pair.replayer.job, Search::new(pair));
    let (right, wrong) = (pair.right.result(), pair.wrong.result());
    let (lead, effect) = if let Some(range) = difference.bytes.first() {
        let (got, wanted) = (naming::number(wrong.word(range.start)), naming::number(right.word(range.start)));
        let place = naming::address(job, search.ptx, range.start & !3);
        let mut effect = match got == wanted {
            true => format!("the word at {place} is wrong in an answer that the kernel gives before its last"),
            false => format!("the word at {place} ends as {got} and should be {wanted}"),
        };
        if difference.byte_count() > 4 {
            effect += &format!("; {} are wrong in all", explain::count(difference.byte_count(), "byte"));
        }
        (search.by_address(range.start), effect)
    } else if let Some((thread, [got, wanted])) = difference.printed.first().and_then(|thread| {
        let lists = [wrong.requests(), right.requests()];
        Some((*thread, first_other_request(lists.each_ref().map(|all| all.get(thread)))?))
    }) {
        let [got, wanted] = [got, wanted].map(explain::describe_request);
        (search.by_requests(thread), format!("it asks for {got} and should ask for {wanted}"))
    } else if let Some(&thread) = difference.printed.first() {
        let text =
            |printed: Option<&Vec<u8>>| format!("{:?}", String::from_utf8_lossy(printed.map_or(&[], |text| text)));
        let effect = format!(
            "it prints {} and should print {}",
            text(wrong.printed().get(&thread)),
            text(right.printed().get(&thread))
        );
        (search.by_thread(thread), effect)
    } else {
        let Some(failure) = &wrong.outcome.failure else { return finding.at(job.launch_location()) };
        let site = match failure {
            Failure::Fault(fault) => Some(&fault.site),
            Failure::Deadlock(waiters) => waiters.first().map(|waiter| &waiter.site),
        };
        let what = explain::what_happens(failure);
        let locations = site.map(|site| job.variants.locations(&pair.wrong.code, site)).unwrap_or_default();
        finding = finding.at(locations
            .into_iter()
            .next()
            .map(|location| location.with_label(format!("{} {what}", pair.wrong_name))));
        finding.notes.extend(
            site.into_iter().flat_map(|site| [job.who(site.thread), instruction(&pair.wrong.code, site.stack[0])]),
        );
        (None, format!("in {} the kernel {what}; in {} it does not", pair.wrong_name, pair.right_name))
    };
    if let Some(lead) = lead {
        describe(&mut finding, pair, &search, &lead);
    }
    if finding.locations.is_empty() {
        finding = finding.at(job.launch_location().map(|location| location.with_label("launched here")));
    }
    finding.with_note(effect)
}

fn describe(finding: &mut Finding, pair: &Pair, search: &Search, lead: &Lead) {
    let (job, step) = (pair.replayer.job, &lead.steps[lead.culprit]);
    let counterpart = lead.counterpart.map(|index| &lead.other_steps[index]);
    let ours = values(search.ptx, step, &step.outputs).into_iter().next().map(|(_, value)| value);
    let theirs = match (lead.is_inverted, step.outputs.first()) {
        (true, Some(output)) => Some((output.value == 0).to_string()),
        (false, Some(output)) => {
            counterpart.and_then(|other| search.data(search.other, other).first().copied()).map(|word| {
                let kind =
                    trace::variable(search.ptx, step.site.stack[0], output.reg).filter(|variable| variable.words == 1);
                if kind.is_some_and(|variable| variable.kind == ValueKind::Float) {
                    format!("{:?}", f32::from_bits(word))
                } else {
                    naming::number(word)
                }
            })
        }
        _ => None,
    };
    let (right, wrong) = if search.other.variant.is_sass() { (ours, theirs) } else { (None, ours) };
    let label = match (right, wrong) {
        (Some(right), Some(wrong)) if right != wrong => {
            format!("{right} in {}, {wrong} in {}", pair.right_name, pair.wrong_name)
        }
        (None, Some(wrong)) => format!("{wrong} in {}, which {} never computes here", pair.wrong_name, pair.right_name),
        _ => format!("{} first departs from {} here", pair.wrong_name, pair.right_name),
    };
    finding.locations = job.variants.locations(search.ptx, &step.site);
    finding.locations.iter_mut().take(1).for_each(|location| location.label = Some(label.clone()));
    finding.notes.extend(finding.locations.is_empty().then_some(label));
    let inputs: Vec<String> =
        values(search.ptx, step, &step.inputs).into_iter().map(|(name, value)| format!("{name} = {value}")).collect();
    finding.notes.push(match inputs.split_last() {
        None => job.who(step.site.thread),
        Some((only, [])) => format!("{}, with {only}", job.who(step.site.thread)),
        Some((last, rest)) => format!("{}, with {} and {last}", job.who(step.site.thread), rest.join(", ")),
    });
    finding.notes.push(instruction(search.ptx, step.site.stack[0]));
    finding.notes.extend(
        counterpart
            .filter(|_| search.other.variant.is_sass())
            .map(|other| instruction(search.other, other.site.stack[0])),
    );
}

/// The name and value of each of the PTX's own registers among `operands`.
fn values<'a>(code: &'a LoweredKernel, step: &Step, operands: &[Operand]) -> Vec<(&'a str, String)> {
    let text = &code.kernel.origin(step.site.stack[0]).text;
    let value = |operand: &Operand| {
        let variable = trace::variable(code, step.site.stack[0], operand.reg)?;
        let high = operands.iter().find(|other| variable.words == 2 && other.reg.0 == variable.first.0 + 1);
        let wide = high.map(|high| u64::from(high.value) << 32 | u64::from(operand.value));
        let value = match (variable.kind, wide) {
            (ValueKind::Predicate, _) => (operand.value != 0).to_string(),
            (ValueKind::Float, Some(bits)) => format!("{:?}", f64::from_bits(bits)),
            (ValueKind::Float, None) => format!("{:?}", f32::from_bits(operand.value)),
            (ValueKind::Bits, Some(bits)) if (bits as i64).unsigned_abs() >= 1 << 20 => format!("{bits:#x}"),
            (ValueKind::Bits, _) => naming::number(operand.value),
        };
        (operand.reg == variable.first && text.contains(&*variable.name)).then_some((&*variable.name, value))
    };
    operands.iter().filter_map(value).collect()
}
