//! cuRAND's host API, for the generators that need no table: XORWOW, MRG32k3a and Philox.

mod sequence;

use std::sync::Arc;

use parking_lot::Mutex;

use self::sequence::{Algorithm, Seeding, Sequence, Shape};
use crate::call::Purpose;
use crate::device::require_room;
use crate::handle;
use crate::prelude::*;

functions! {
    Setup {
        "CreateGenerator" => |call| create(call, false),
    }
    Plain {
        "CreateGeneratorHost" => |call| create(call, true),
        "DestroyGenerator" => destroy,
        "GetVersion" => handle::get_version,
        "GetProperty" => handle::get_property,
        "SetStream" => |call| change(call, false, |generator, stream| generator.stream = stream),
        "SetPseudoRandomGeneratorSeed" => |call| change(call, true, |generator, seed| generator.seeding.seed = seed),
        "SetGeneratorOffset" => |call| change(call, true, |generator, offset| generator.seeding.offset = offset),
        "GenerateSeeds" => |call| change(call, true, |_, _| {}),
        "SetGeneratorOrdering" => set_ordering,
        "SetQuasiRandomGeneratorDimensions" => |call| refuse_for_pseudorandom(call, "has no dimensions"),
        "GenerateLongLong" => |call| refuse_for_pseudorandom(call, "gives no 64-bit numbers"),
    }
    Work {
        "Generate" => |call| generate(call, Shape::Bits, Type::I32, false),
        "GenerateUniform" => |call| generate(call, Shape::Uniform, Type::F32, false),
        "GenerateUniformDouble" => |call| generate(call, Shape::Uniform, Type::F64, false),
        "GenerateNormal" => |call| generate(call, Shape::Normal, Type::F32, false),
        "GenerateNormalDouble" => |call| generate(call, Shape::Normal, Type::F64, false),
        "GenerateLogNormal" => |call| generate(call, Shape::Normal, Type::F32, true),
        "GenerateLogNormalDouble" => |call| generate(call, Shape::Normal, Type::F64, true),
    }
}

#[derive(Clone)]
struct Generator {
    seeding: Seeding,
    is_on_host: bool,
    stream: u64,
    /// How far the calls since the sequence started have moved it: in turns, or for Philox in numbers.
    used: u64,
    /// It is started on first use, and goes on in stream order, so each launch of a graph gets new numbers.
    sequence: Arc<Mutex<Option<Sequence>>>,
}

object!(Generator, "generator", NotInitialized);

impl Generator {
    /// Even a new seed does not take the offset back. Each turn that is over has added one to it.
    fn restart(&mut self) {
        let (used, offset) = (std::mem::take(&mut self.used), self.seeding.offset);
        let turns = if self.seeding.algorithm == Algorithm::Philox { used.wrapping_add(offset % 4) / 4 } else { used };
        (self.seeding.offset, self.sequence) = (offset.wrapping_add(turns), Arc::default());
    }
}

fn create(call: &mut Call, is_on_host: bool) -> Result {
    let (to, code) = (call.word(), call.code());
    let algorithm = match code {
        100 | 101 => Algorithm::Xorwow,
        121 => Algorithm::Mrg,
        161 => Algorithm::Philox,
        141 | 142 => return Err(Error::Unserved("the Mersenne Twister".into())),
        200..=204 => return Err(Error::Unserved("Sobol sequences".into())),
        _ => return Err(Error::Refused(Status::InvalidType, format!("there is no generator of type {code}"))),
    };
    let seeding = Seeding { algorithm, seed: 0, offset: 0, is_legacy: false };
    call.create(to, Generator { seeding, is_on_host, stream: 0, used: 0, sequence: Arc::default() })
}

fn destroy(call: &mut Call) -> Result {
    if !call.objects.remove::<Generator>(call.word())?.is_on_host {
        call.caller.synchronize();
    }
    Ok(())
}

fn change(call: &mut Call, restarts: bool, change: impl FnOnce(&mut Generator, u64)) -> Result {
    let [handle, value] = call.words();
    call.objects.update(handle, |generator: &mut Generator| {
        if restarts {
            generator.restart();
        }
        change(generator, value);
        Ok(())
    })
}

fn set_ordering(call: &mut Call) -> Result {
    const SEEDED: u32 = 102;
    const LEGACY: u32 = 103;
    // It depends on the GPU, so a program cannot count on its numbers.
    const DYNAMIC: u32 = 104;
    let (generator, ordering) = (call.object::<Generator>()?, call.code());
    if ordering == SEEDED && generator.seeding.algorithm == Algorithm::Xorwow {
        return Err(Error::Unserved("CURAND_ORDERING_PSEUDO_SEEDED".into()));
    }
    let exists = matches!(ordering, 100 | 101 | LEGACY) || (ordering == DYNAMIC && !generator.is_on_host);
    require!(exists, InvalidValue, "the generator has no ordering {ordering}");
    call.skip_to(0);
    change(call, true, |generator, _| generator.seeding.is_legacy = ordering == LEGACY)
}

fn refuse_for_pseudorandom(call: &mut Call, what: &str) -> Result {
    call.object::<Generator>().and(Err(Error::Refused(Status::InvalidType, format!("a pseudorandom generator {what}"))))
}

fn generate(call: &mut Call, shape: Shape, ty: Type, is_logarithmic: bool) -> Result {
    let [handle, pointer, count] = call.words();
    call.purpose = Purpose::Work { output: Some(pointer) };
    let (mean, deviation, count) = (call.float(ty), call.float(ty), count.min(i64::MAX as u64) as usize);
    let generator = call.objects.update(handle, |generator: &mut Generator| {
        let per_turn = if shape == Shape::Normal && generator.seeding.algorithm != Algorithm::Philox { 2 } else { 1 };
        require!(count % per_turn == 0, InvalidSize, "normal numbers come in pairs, and {count} are asked for");
        generator.used = generator.used.wrapping_add((count / per_turn) as u64);
        Ok(generator.clone())
    })?;
    let (is_on_host, output) = (generator.is_on_host, Operand::array("its output", ty, pointer, count));
    call.stream = generator.stream;
    let bytes = move || {
        let sequence = &mut *generator.sequence.lock();
        let sequence = sequence.get_or_insert_with(|| Sequence::new(generator.seeding));
        let mut numbers = sequence.generate(shape, ty == Type::F64, count);
        for number in numbers.iter_mut().filter(|_| shape == Shape::Normal) {
            let normal = mean + deviation * *number;
            *number = if is_logarithmic { libm::exp(normal) } else { normal };
        }
        ty.encode(&numbers)
    };
    match is_on_host {
        _ if count == 0 => Ok(()),
        true => require_room(count)
            .map_err(|_| Error::Exhausted)
            .and_then(|()| call.caller.write(output.name, pointer, &bytes())),
        false => call.submit(move |device| device.check(&output).and_then(|()| device.store_bytes(&output, bytes()))),
    }
}
