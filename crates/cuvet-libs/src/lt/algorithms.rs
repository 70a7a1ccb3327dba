//! The search for an algorithm. A `cublasLtMatmulAlgo_t` holds its configuration, with one word for each attribute.

use super::descriptors::answer_attribute;
use super::matmul::Problem;
use crate::prelude::*;

functions! {
    Probe {
        "MatmulAlgoGetHeuristic MatmulAlgoGetHeuristicForStream" => heuristic,
        "MatmulAlgoCheck MatmulAlgoCheckForStream" => check,
        "MatmulAlgoGetIds" => identifiers,
        "MatmulAlgoInit" => |call| { call.words::<8>(); call.answer(algorithm()) },
        "MatmulAlgoCapGetAttribute" => capability,
        "MatmulAlgoConfigSetAttribute" => configure,
        "MatmulAlgoConfigGetAttribute" => configuration,
    }
}

const ALGORITHM_BYTES: usize = 64;

fn algorithm() -> [u8; ALGORITHM_BYTES] {
    const SPLITS: usize = 2;
    let mut bytes = [0; ALGORITHM_BYTES];
    bytes[4 * SPLITS] = 1;
    bytes
}

/// What follows the algorithm in a `cublasLtMatmulHeuristicResult_t`: no workspace, success, and one wave.
fn outlook() -> Vec<u8> {
    [&[0; 12][..], &1_f32.to_le_bytes(), &[0; 16]].concat()
}

fn problem(call: &mut Call) -> Result<Problem> {
    let (_, operation, layouts) = (call.handle()?, call.word(), call.words::<4>());
    Problem::new(call, operation, layouts.map(|layout| (0, layout)))
}

fn heuristic(call: &mut Call) -> Result {
    let (problem, _, wanted, [results, count]) = (problem(call), call.skip_to(7), call.int(), call.words());
    call.write(count, i32::from(problem.is_ok() && wanted > 0).to_le_bytes())?;
    problem?;
    require!(wanted > 0, InvalidValue, "{wanted} algorithms are asked for");
    call.write(results, [&algorithm()[..], &outlook()].concat())
}

fn check(call: &mut Call) -> Result {
    let (_, [_, result]) = (problem(call)?, call.words());
    require!(result != 0, InvalidValue, "the pointer for the result is null");
    call.write(result.wrapping_add(ALGORITHM_BYTES as u64), outlook())
}

fn identifiers(call: &mut Call) -> Result {
    let (_, _, wanted) = (call.handle()?, call.words::<6>(), call.int());
    require!(wanted > 0, InvalidValue, "{wanted} algorithms are asked for");
    call.answer(0_i32.to_le_bytes()).and_then(|()| call.answer(1_i32.to_le_bytes()))
}

fn capability(call: &mut Call) -> Result {
    let (_, attribute) = (call.word(), call.code());
    let value: u32 = match attribute {
        // There are no tiles or stages to choose from.
        6 | 13 => return answer_attribute(call, &[]),
        // The flags of its numerical implementation.
        15 => return answer_attribute(call, &1_u64.to_le_bytes()),
        // Batches, a result apart from C, and the alignment of each matrix.
        3 | 4 | 16..=19 | 21 => 1,
        // Every pointer mode, and every epilogue.
        11 => 0x1f,
        12 => 0x3ff,
        _ => 0,
    };
    answer_attribute(call, &value.to_le_bytes())
}

/// The address and the size of one of the algorithm's attributes.
fn setting(call: &mut Call) -> Result<(u64, u64)> {
    let (algorithm, attribute) = (call.word(), u64::from(call.code()));
    require!(algorithm != 0 && attribute <= 8, InvalidValue, "the algorithm is null, or has no attribute {attribute}");
    Ok((algorithm.wrapping_add(4 * attribute), if attribute < 7 { 4 } else { 2 }))
}

fn configure(call: &mut Call) -> Result {
    let ((to, bytes), [from, size]) = (setting(call)?, call.words());
    require!(size == bytes, InvalidValue, "the attribute has {bytes} bytes, and is given {size}");
    call.write(to, call.caller.read("the value", from, size)?)
}

fn configuration(call: &mut Call) -> Result {
    let (from, bytes) = setting(call)?;
    answer_attribute(call, &call.caller.read("the algorithm", from, bytes)?)
}
