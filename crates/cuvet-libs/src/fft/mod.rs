//! cuFFT's plans, on one GPU and with no callbacks.

mod layout;

use self::layout::{Embedding, Problem};
use crate::handle;
use crate::prelude::*;

functions! {
    Setup {
        "Create" => |call| { let to = call.word(); create(call, to, None) },
        "Plan1d" => |call| plan(call, Form::Basic(1)),
        "Plan2d" => |call| plan(call, Form::Basic(2)),
        "Plan3d" => |call| plan(call, Form::Basic(3)),
        "PlanMany" => |call| plan(call, Form::Many),
        "MakePlan1d" => |call| make(call, Form::Basic(1)),
        "MakePlan2d" => |call| make(call, Form::Basic(2)),
        "MakePlan3d" => |call| make(call, Form::Basic(3)),
        "MakePlanMany" => |call| make(call, Form::Many),
        "MakePlanMany64" => |call| make(call, Form::Many64),
        "XtMakePlanMany" => |call| make(call, Form::Extended),
    }
    Probe {
        "Estimate1d" => |call| estimate(call, Form::Basic(1)),
        "Estimate2d" => |call| estimate(call, Form::Basic(2)),
        "Estimate3d" => |call| estimate(call, Form::Basic(3)),
        "EstimateMany" => |call| estimate(call, Form::Many),
        "GetSize1d" => |call| get_size(call, Form::Basic(1)),
        "GetSize2d" => |call| get_size(call, Form::Basic(2)),
        "GetSize3d" => |call| get_size(call, Form::Basic(3)),
        "GetSizeMany" => |call| get_size(call, Form::Many),
        "GetSizeMany64" => |call| get_size(call, Form::Many64),
        "XtGetSizeMany" => |call| get_size(call, Form::Extended),
    }
    Plain {
        "GetVersion" => handle::get_version,
        "GetProperty" => handle::get_property,
        "Destroy" => |call| call.objects.remove::<Plan>(call.code().into()).map(|_| call.caller.synchronize()),
        "GetSize" => |call| take_plan(call).and_then(|_| answer_size(call)),
        "SetAutoAllocation SetWorkArea SetPlanPropertyInt64 ResetPlanProperty" => |call| take_plan(call).map(drop),
        "SetStream" => set_stream,
    }
    Work {
        "ExecC2C" => |call| execute(call, Some([Type::C32, Type::C32])),
        "ExecR2C" => |call| execute(call, Some([Type::F32, Type::C32])),
        "ExecC2R" => |call| execute(call, Some([Type::C32, Type::F32])),
        "ExecZ2Z" => |call| execute(call, Some([Type::C64, Type::C64])),
        "ExecD2Z" => |call| execute(call, Some([Type::F64, Type::C64])),
        "ExecZ2D" => |call| execute(call, Some([Type::C64, Type::F64])),
        "XtExec" => |call| execute(call, None),
    }
}

#[derive(Clone)]
struct Plan {
    stream: u64,
    problem: Option<Problem>,
}

object!(Plan, "plan", NotInitialized);

/// How a function describes a transform.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// With this rank.
    Basic(usize),
    Many,
    Many64,
    Extended,
}

/// A `cufftHandle` is an `int`.
fn take_plan(call: &mut Call) -> Result<Plan> {
    call.objects.get(call.code().into())
}

fn create(call: &Call, to: u64, problem: Option<Problem>) -> Result {
    call.write(to, (call.objects.insert_as(|number| number, Plan { stream: 0, problem }) as u32).to_le_bytes())
}

/// The stand-in uses no work area, and asks for a token one.
fn answer_size(call: &mut Call) -> Result {
    call.answer(256_u64.to_le_bytes())
}

fn plan(call: &mut Call, form: Form) -> Result {
    let (to, problem) = (call.word(), problem(call, form)?);
    create(call, to, Some(problem))
}

fn make(call: &mut Call, form: Form) -> Result {
    let (handle, problem) = (call.code(), problem(call, form)?);
    call.objects.update(handle.into(), |plan: &mut Plan| {
        require!(plan.problem.is_none(), NotInitialized, "the plan has been made already");
        plan.problem = Some(problem);
        Ok(())
    })?;
    answer_size(call)
}

fn estimate(call: &mut Call, form: Form) -> Result {
    problem(call, form).and_then(|_| answer_size(call))
}

fn get_size(call: &mut Call, form: Form) -> Result {
    take_plan(call).and_then(|_| estimate(call, form))
}

fn set_stream(call: &mut Call) -> Result {
    let (handle, stream) = (call.code(), call.word());
    call.objects.update(handle.into(), |plan: &mut Plan| {
        plan.stream = stream;
        Ok(())
    })
}

/// The types that a `cufftType` stands for.
fn types(code: u32) -> Result<[Type; 2]> {
    let real = if code & 0x40 == 0 { Type::F32 } else { Type::F64 };
    match code & !0x40 {
        0x29 => Ok([real.complex(), real.complex()]),
        0x2a => Ok([real, real.complex()]),
        0x2c => Ok([real.complex(), real]),
        _ => Err(Error::Refused(Status::InvalidType, format!("there is no transform of type {code:#x}"))),
    }
}

fn problem(call: &mut Call, form: Form) -> Result<Problem> {
    let (sizes, embeddings, types, batch) = match form {
        Form::Basic(rank) => {
            ((0..rank).map(|_| call.int()).collect(), None, types(call.code())?, if rank == 1 { call.int() } else { 1 })
        }
        _ => advanced(call, form)?,
    };
    let all = || sizes.iter().chain([&batch]);
    let total =
        all().try_fold(1_i64, |total, &size| total.checked_mul(size).filter(|&total| (1..1 << 48).contains(&total)));
    require!(total.is_some(), InvalidSize, "the sizes are {sizes:?}, in a batch of {batch}");
    let is_half = types[0].real().bytes() == 2;
    require!(
        !is_half || sizes.iter().all(|size| size.count_ones() == 1),
        NotSupported,
        "in half precision each size must be a power of 2"
    );
    Ok(Problem { sizes: sizes.iter().map(|&size| size as usize).collect(), batch: batch as usize, types, embeddings })
}

type Description = (Vec<i64>, Option<[Embedding; 2]>, [Type; 2], i64);

fn advanced(call: &mut Call, form: Form) -> Result<Description> {
    let (rank, sizes) = (call.int(), call.word());
    require!((1..=3).contains(&rank), InvalidValue, "the rank is {rank}");
    let number = |call: &mut Call| if form == Form::Many { call.int() } else { call.long() };
    let side = |call: &mut Call| {
        (call.word(), number(call), number(call), if form == Form::Extended { call.code() } else { 0 })
    };
    let sides = [side(call), side(call)];
    let types = match (form, sides.map(|side| Type::numbered(side.3))) {
        (Form::Extended, [Some(from), Some(to)]) if from.real() == to.real() && (from.is_complex || to.is_complex) => {
            [from, to]
        }
        (Form::Extended, _) => {
            return Err(Error::Refused(Status::InvalidType, "there is no transform between these types".into()));
        }
        _ => types(call.code())?,
    };
    let list =
        |name, pointer| call.list(name, if form == Form::Many { Type::I32 } else { Type::I64 }, pointer, rank as usize);
    let embedding = |(extents, stride, distance, _)| {
        require!(stride > 0 && distance > 0, InvalidValue, "a stride is {stride}, with a distance of {distance}");
        Ok(Embedding { extents: list("an embedding", extents)?, stride, distance })
    };
    let embeddings =
        if sides.iter().all(|side| side.0 != 0) { Some([embedding(sides[0])?, embedding(sides[1])?]) } else { None };
    Ok((list("the list of sizes", sizes)?, embeddings, types, number(call)))
}

fn execute(call: &mut Call, types: Option<[Type; 2]>) -> Result {
    let (plan, pointers, direction) = (take_plan(call)?, call.words::<2>(), call.int());
    let problem =
        plan.problem.ok_or_else(|| Error::Refused(Status::NotInitialized, "the plan has not been made".into()))?;
    let [from, to] = problem.types;
    require!(types.is_none_or(|types| types == problem.types), InvalidValue, "the plan is from {from} to {to}");
    let alignment = from.complex().bytes() as u64;
    let is_usable = pointers.iter().all(|&pointer| pointer != 0 && pointer.is_multiple_of(alignment));
    require!(is_usable, InvalidValue, "the input or the output is null, or is not aligned to {alignment} bytes");
    require!(from != to || direction.abs() == 1, InvalidValue, "there is no direction {direction}");
    let is_inverse = if from == to { direction == 1 } else { from.is_complex };
    call.stream = plan.stream;
    call.submit(move |device| problem.run(device, pointers, is_inverse))
}
