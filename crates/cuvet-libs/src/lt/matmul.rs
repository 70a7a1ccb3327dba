//! `D = epilogue(alpha op(A) op(B) + beta C)`

use super::descriptors::{Attribute, Descriptor, Kind, matmul as attribute, matrices};
use super::epilogue::Epilogue;
use crate::blas::gemm::Compute;
use crate::call::Purpose;
use crate::prelude::*;

/// A `cublasLtPointerMode_t` from this one on has a vector for alpha.
const DEVICE_VECTOR: i64 = 2;
const ALPHA_VECTOR_BETA_ZERO: i64 = 3;
const ALPHA_VECTOR_BETA_HOST: i64 = 4;

#[derive(PartialEq)]
pub(super) struct Problem {
    operation: Descriptor,
    transposes: [Transpose; 2],
    /// A, B, C and D.
    operands: [Batch; 4],
    count: usize,
    compute: Compute,
    scale_type: Type,
    /// For A by rows, for B by columns, and for C.
    scales: [Value; 3],
    epilogue: Epilogue,
}

/// A factor in single precision on the device, which is 1 if its pointer is null.
pub(super) fn scale(operation: &Descriptor, name: &'static str, pointer: Attribute, length: usize) -> Value {
    let on_device = |pointer| Value::on_device(Operand::array(name, Type::F32, pointer, length));
    operation.pointer(pointer).map_or_else(|| Value::constant(1.0), on_device)
}

/// A list of one factor holds for every row or column.
fn at<T: Copy>(factors: &[T], index: usize) -> T {
    factors[index.min(factors.len() - 1)]
}

impl Problem {
    /// Takes the pointer and the layout of each matrix.
    pub(super) fn new(call: &Call, operation: u64, [a, b, c, d]: [(u64, u64); 4]) -> Result<Self> {
        let operation = Descriptor::find(call, operation, Kind::Matmul)?;
        let find = |name, (pointer, layout)| matrices(call, name, pointer, layout);
        let found = [find("A", a)?, find("B", b)?, find("C", if c.1 == 0 { (c.0, d.1) } else { c })?, find("D", d)?];
        let (operands, count) = (found.map(|one| one.0), found[3].1);
        require!(found.iter().all(|one| one.1 == count), InvalidValue, "the matrices have different batch counts");
        let transposes = [operation.transpose(attribute::TRANSPOSE_A)?, operation.transpose(attribute::TRANSPOSE_B)?];
        require!(operation.get(attribute::TRANSPOSE_C) == 0, NotSupported, "C cannot be transposed");
        let [a, b, c, d] = operands.map(|batch| batch.first);
        let ((m, k), (depth, n)) = (transposes[0].turn(a.shape()), transposes[1].turn(b.shape()));
        require!(k == depth, InvalidValue, "op(A) is {m} x {k}, and op(B) is {depth} x {n}");
        require!(
            c.shape() == (m, n) && d.shape() == (m, n),
            InvalidValue,
            "the product is {m} x {n}, and C or D is not"
        );
        let compute = Compute::numbered(operation.get(attribute::COMPUTE_TYPE) as u32)?;
        let scale_type = operation.data_type(attribute::SCALE_TYPE)?;
        require_types(call, compute, scale_type, transposes, [a, b, c, d])?;
        let is_scaled =
            [attribute::A_SCALE, attribute::B_SCALE, attribute::D_SCALE].iter().any(|&it| operation.get(it) != 0);
        require!(!is_scaled || a.ty.is_fp8(), InvalidValue, "only a product of 8-bit floats has scales");
        let mode = operation.get(attribute::POINTER_MODE);
        require!((0..=ALPHA_VECTOR_BETA_HOST).contains(&mode), InvalidValue, "there is no pointer mode {mode}");
        // Only this GPU's refusals are known.
        let has_mode =
            mode < DEVICE_VECTOR || call.caller.gpu().sm != 90 || (mode == ALPHA_VECTOR_BETA_HOST && d.ty == Type::I8);
        require!(has_mode, NotSupported, "there is no algorithm with pointer mode {mode} for these types");
        if operation.get(attribute::FILL_MODE) != 2 {
            return Err(Error::Unserved("a triangular result".into()));
        }
        let length = |mode: Attribute, of_vector: Option<usize>| match (operation.get(mode), of_vector) {
            (0, _) => Ok(1),
            (3, Some(length)) => Ok(length),
            _ => Err(Error::Unserved("block scaling".into())),
        };
        [attribute::D_SCALE_MODE, attribute::AUX_SCALE_MODE]
            .into_iter()
            .try_for_each(|mode| length(mode, None).map(drop))?;
        let scales = [
            scale(&operation, "the scale of A", attribute::A_SCALE, length(attribute::A_SCALE_MODE, Some(m))?),
            scale(&operation, "the scale of B", attribute::B_SCALE, length(attribute::B_SCALE_MODE, Some(n))?),
            scale(&operation, "the scale of C", attribute::C_SCALE, length(attribute::C_SCALE_MODE, None)?),
        ];
        let (epilogue, compute) = (Epilogue::new(&operation, [a, c, d])?, compute.on_gpu(call.caller.gpu().sm, (m, n)));
        Ok(Self { operation, transposes, operands, count, compute, scale_type, scales, epilogue })
    }

    /// The result ahead of the epilogue, and op(A) and op(B).
    fn sums<T: Field>(&self, device: &mut Device, index: usize, alpha: &Value, beta: &Value) -> Done<[Matrix<T>; 3]> {
        let ([a, b, c, d], [of_a, of_b]) = (&self.operands, self.transposes);
        let (mut alpha, (m, n)) = (alpha.clone(), d.first.shape());
        if self.operation.get(attribute::POINTER_MODE) >= DEVICE_VECTOR {
            alpha.operand = alpha.operand.nth(index, self.operation.get(attribute::ALPHA_STRIDE));
        }
        let (alpha, beta) = (device.get_all::<T>(&alpha)?, device.get_all::<T>(beta)?);
        let is_used = |factors: &[T]| factors.iter().any(|&factor| factor != T::ZERO);
        let mut factors = [Matrix::zeros(m, 0), Matrix::zeros(0, n)];
        if is_used(&alpha) || self.epilogue.reduces_input() {
            let (a, b) = (device.entry(a, index)?, device.entry(b, index)?);
            factors = [self.compute.factor(device, &a, of_a)?, self.compute.factor(device, &b, of_b)?];
        }
        let ([a, b], rows, columns) =
            (factors, device.get_all::<T>(&self.scales[0])?, device.get_all::<T>(&self.scales[1])?);
        let mut sums = a.times(&b, device.threads);
        let rows: Vec<T> = (0..m).map(|i| at(&alpha, i) * at(&rows, i)).collect();
        for (j, column) in sums.columns_mut().enumerate() {
            column.iter_mut().zip(&rows).for_each(|(sum, &row)| *sum = *sum * row * at(&columns, j) + T::ZERO);
        }
        if is_used(&beta) {
            let (c, scale) = (device.entry(c, index)?, device.get::<T>(&self.scales[2])?);
            let old = device.load_matrix::<T>(&c)?;
            for (j, column) in sums.columns_mut().enumerate() {
                column.iter_mut().enumerate().for_each(|(i, sum)| *sum += at(&beta, i) * scale * old[(i, j)]);
            }
        }
        Ok([sums, a, b])
    }

    fn run(&self, device: &mut Device, alpha: &Value, beta: &Value) -> Done {
        let mut maxima = [0.0; 2];
        for index in 0..self.count {
            let d = device.entry(&self.operands[3], index)?;
            device.check(&d)?;
            if d.ty.is_complex {
                let [sums, ..] = self.sums::<crate::math::Complex>(device, index, alpha, beta)?;
                device.store_matrix(&d, &sums)?;
            } else {
                let [mut sums, a, b] = self.sums::<f64>(device, index, alpha, beta)?;
                self.epilogue.apply(device, index, &mut sums, [&a, &b], &mut maxima)?;
                device.store_matrix(&d, &sums)?;
            }
        }
        self.epilogue.store_maxima(device, maxima)
    }
}

fn require_types(
    call: &Call,
    compute: Compute,
    scale: Type,
    transposes: [Transpose; 2],
    [a, b, c, d]: [Operand; 4],
) -> Result {
    require!(c.ty == d.ty || d.ty.is_fp8(), InvalidValue, "C is {} and D is {}", c.ty, d.ty);
    let is_supported = match (a.ty, b.ty) {
        (Type::E5M2, Type::E5M2) => false,
        _ if a.ty.is_fp8() && b.ty.is_fp8() => {
            require!(call.caller.gpu().sm >= 89, NotSupported, "the GPU has no 8-bit floats");
            let is_turned = transposes[0] != Transpose::No && transposes[1] == Transpose::No;
            let needs_turn = call.caller.gpu().sm < 100 && !a.is_row_major && !b.is_row_major;
            require!(is_turned || !needs_turn, NotSupported, "with 8-bit floats, A must be transposed and B must not");
            let is_aligned = [a, b, d].iter().all(|matrix| matrix.is_aligned(16));
            require!(is_aligned, NotSupported, "with 8-bit floats, each column must be aligned to 16 bytes");
            let is_half = matches!(c.ty, Type::F16 | Type::BF16);
            compute.ty == Type::F32 && if d.ty.is_fp8() { is_half } else { is_half || c.ty == Type::F32 }
        }
        (Type::I8, Type::I8) if d.ty == Type::I8 => compute.ty == Type::I32,
        _ => a.ty == b.ty && c.ty == d.ty && compute.supports(a.ty, d.ty),
    };
    let (sums, [a, b, c, d]) = (compute.ty, [a, b, c, d].map(|matrix| matrix.ty));
    require!(
        is_supported,
        NotSupported,
        "there is no product of {a} and {b}, with C of {c}, into {d} with sums in {sums}"
    );
    let expected = if d == Type::I8 { Type::F32 } else { sums };
    require!(
        scale.real() == expected && (d.is_complex || !scale.is_complex),
        InvalidValue,
        "the scale type is {scale}, with sums in {sums}"
    );
    Ok(())
}

pub(super) fn matmul(call: &mut Call) -> Result {
    let (_, [operation, alpha, a, a_layout, b, b_layout, beta]) = (call.handle()?, call.words());
    let [c, c_layout, d, d_layout, _, workspace, workspace_bytes, stream] = call.words();
    (call.stream, call.purpose) = (stream, Purpose::Work { output: Some(d) });
    let problem = Problem::new(call, operation, [(a, a_layout), (b, b_layout), (c, c_layout), (d, d_layout)])?;
    problem.epilogue.require_operands(call.function.cuda_major)?;
    let (mode, ty, result) =
        (problem.operation.get(attribute::POINTER_MODE), problem.scale_type, problem.operands[3].first);
    if result.is_empty() {
        return Ok(());
    }
    let length = |is_vector: bool| if is_vector { result.shape().0 } else { 1 };
    call.has_scalars_on_device = mode != 0;
    let alpha = call.values("alpha", ty, alpha, length(mode >= DEVICE_VECTOR))?;
    call.has_scalars_on_device &= mode != ALPHA_VECTOR_BETA_HOST;
    let beta = match mode {
        ALPHA_VECTOR_BETA_ZERO => Value::constant(0.0),
        _ => call.values("beta", ty, beta, length(mode == DEVICE_VECTOR))?,
    };
    let size = if workspace == 0 { 0 } else { workspace_bytes.min(i64::MAX as u64) as usize };
    let workspace = Operand::array("the workspace", Type::U8, workspace, size);
    let (rows, depth) = problem.transposes[0].turn(problem.operands[0].first.shape());
    let sizes = (rows, result.shape().1, depth, problem.count);
    call.submit_product(sizes, (problem, workspace, alpha, beta), |device, (problem, workspace, alpha, beta)| {
        device.check(workspace).and_then(|()| problem.run(device, alpha, beta))
    })
}
