use crate::confirm::{Bench, Trial};
pub(crate) fn replay<'b>(
    bench: &Bench<'b>,
    code: &crate::code::Runnable,
) -> (Result<Trial<'b>, cuvet_engine::Unfinished>, Vec<cuvet_report::Finding>) {
    (bench.trial_with(code, &bench.schedule, None), Vec::new())
}
