//! General matrix products, with their batched and mixed-precision forms.

use cuvet_ir::float::{Format, Mode};

use super::Batching;
use crate::call::Purpose;
use crate::handle::{self, Handle};
use crate::prelude::*;

functions! {
    Work {
        "?gemm_v2" for "S D C Z" => |call| gemm(call, Batching::Single, false),
        "?gemm3m SgemmEx CgemmEx Cgemm3mEx" for "C Z" => |call| gemm(call, Batching::Single, false),
        "?gemm" for "H" => |call| gemm(call, Batching::Single, false),
        "?gemmBatched" for "H S D C Z" => |call| gemm(call, Batching::Pointers, false),
        "?gemm3mBatched" for "C" => |call| gemm(call, Batching::Pointers, false),
        "?gemmStridedBatched" for "H S D C Z" => |call| gemm(call, Batching::Strided, false),
        "?gemm3mStridedBatched" for "C" => |call| gemm(call, Batching::Strided, false),
        "GemmEx" => |call| gemm(call, Batching::Single, true),
        "GemmBatchedEx" => |call| gemm(call, Batching::Pointers, true),
        "GemmStridedBatchedEx" => |call| gemm(call, Batching::Strided, true),
        "?gemmGroupedBatched GemmGroupedBatchedEx" for "S D" => grouped,
    }
}

/// What a `cublasComputeType_t` means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Compute {
    /// The real type of the sums.
    pub(crate) ty: Type,
    /// Inputs in single precision are rounded to it. cuBLAS does no more where it is allowed a narrower type.
    uses_tf32: bool,
}

impl Compute {
    pub(crate) fn numbered(code: u32) -> Result<Self> {
        let ty = match code {
            64 | 65 => Type::F16,
            68 | 69 | 74 | 75 | 77 | 78 => Type::F32,
            70 | 71 | 79 => Type::F64,
            72 | 73 => Type::I32,
            _ => return Err(Error::Refused(Status::NotSupported, format!("there is no compute type {code}"))),
        };
        Ok(Self { ty, uses_tf32: matches!(code, 74 | 75 | 77) })
    }

    fn in_math_mode(self, handle: &Handle) -> Self {
        const TF32_TENSOR_OP_MATH: u32 = 3;
        let allows_tf32 = handle.mode(handle::Mode::Math) & 15 == TF32_TENSOR_OP_MATH;
        Self { uses_tf32: self.uses_tf32 || allows_tf32, ..self }
    }

    /// Whether cuBLAS multiplies matrices of type `input` into one of type `output` in this way.
    pub(crate) fn supports(self, input: Type, output: Type) -> bool {
        match (self.ty, input) {
            (Type::F16, _) => input == Type::F16 && output == input,
            (Type::I32, _) => input == Type::I8 && output == Type::I32,
            (Type::F64, _) => input.real() == Type::F64 && output == input,
            (_, Type::F16 | Type::BF16) => output == input || output == Type::F32,
            _ => {
                matches!(input.real(), Type::I8 | Type::F32)
                    && output == if input.is_complex { Type::C32 } else { Type::F32 }
            }
        }
    }

    /// An input, after its operation.
    pub(crate) fn factor<T: Field>(
        self,
        device: &mut Device,
        input: &Operand,
        transpose: Transpose,
    ) -> Done<Matrix<T>> {
        let mut matrix = device.load_matrix::<T>(&input.apart())?;
        if self.uses_tf32 && input.ty.real() == Type::F32 {
            let round = |part| Format::Tf32.value(Format::Tf32.round(part, Mode::NEAREST).into());
            matrix.values.iter_mut().for_each(|value| *value = value.map_parts(round));
        }
        Ok(matrix.transposed(transpose))
    }

    /// Only tensor cores round the inputs, and they are not used for a product with a vector.
    pub(crate) fn on_gpu(self, sm: u32, (rows, columns): (usize, usize)) -> Self {
        Self { uses_tf32: self.uses_tf32 && sm >= 80 && rows > 1 && columns > 1, ..self }
    }
}

/// `C = alpha op(A) op(B) + beta C`
#[derive(Clone, Copy, PartialEq)]
struct Product {
    transposes: [Transpose; 2],
    operands: [Batch; 3],
    compute: Compute,
}

impl Product {
    fn new(call: &Call, transposes: [Transpose; 2], operands: [Batch; 3], compute: Compute) -> Result<Self> {
        let [a, b, c] = operands.map(|batch| batch.first.ty);
        let is_supported = a == b && compute.supports(a, c);
        require!(is_supported, NotSupported, "there is no product of {a} and {b} into {c} with sums in {}", compute.ty);
        let is_aligned = compute.ty != Type::I32 || operands[..2].iter().all(|input| input.first.is_aligned(4));
        require!(is_aligned, NotSupported, "with sums in integers, each column of A and B must be aligned to 4 bytes");
        Ok(Self { transposes, operands, compute: compute.on_gpu(call.caller.gpu().sm, operands[2].first.shape()) })
    }

    fn scalar_type(&self) -> Type {
        if self.operands[2].first.ty.is_complex { self.compute.ty.complex() } else { self.compute.ty }
    }

    fn run<T: Field>(&self, device: &mut Device, index: usize, alpha: T, beta: T) -> Done {
        let ([a, b, c], [of_a, of_b]) = (&self.operands, self.transposes);
        let (c, (rows, columns)) = (device.entry(c, index)?, c.first.shape());
        device.check(&c)?;
        let product = match alpha == T::ZERO || a.first.is_empty() {
            true => Matrix::zeros(rows, columns),
            false => {
                let (a, b) = (device.entry(a, index)?, device.entry(b, index)?);
                self.compute
                    .factor::<T>(device, &a, of_a)?
                    .times(&self.compute.factor(device, &b, of_b)?, device.threads)
            }
        };
        device.accumulate(&c, alpha, product.values, beta)
    }
}

fn gemm(call: &mut Call, batching: Batching, names_compute: bool) -> Result {
    let (handle, transposes) = (call.handle()?, [call.transpose()?, call.transpose()?]);
    let (m, n, k, alpha) = (call.size("m")?, call.size("n")?, call.size("k")?, call.word());
    let a = batching.matrix(call, "A", transposes[0].turn((m, k)))?;
    let b = batching.matrix(call, "B", transposes[1].turn((k, n)))?;
    let (beta, c, count) = (call.word(), batching.matrix(call, "C", (m, n))?, batching.count(call)?);
    call.purpose = Purpose::Work { output: Some(c.first.pointer) };
    let compute = match names_compute {
        true => Compute::numbered(call.code())?,
        false => Compute { ty: call.named_type().map_or(Type::F32, Type::real), uses_tf32: false },
    };
    let product = Product::new(call, transposes, [a, b, c], compute.in_math_mode(&handle))?;
    if c.first.is_empty() || count == 0 {
        return Ok(());
    }
    let ty = product.scalar_type();
    let (alpha, beta) = (call.scalar("alpha", ty, alpha)?, call.scalar("beta", ty, beta)?);
    call.submit_product((m, n, k, count), (product, count, alpha, beta), |device, (product, count, alpha, beta)| {
        in_field!(product.scalar_type(), T => {
            let (alpha, beta) = (device.get::<T>(alpha)?, device.get::<T>(beta)?);
            (0..*count).try_for_each(|index| product.run(device, index, alpha, beta))
        })
    })
}

/// Batches of several shapes, whose descriptions are lists on the host.
fn grouped(call: &mut Call) -> Result {
    let (handle, [of_a, of_b, m, n, k, alpha]) = (call.handle()?, call.words());
    let operand = |call: &mut Call| -> Result<_> { Ok((call.word(), call.data_type()?, call.word())) };
    let (a, b, beta, c) = (operand(call)?, operand(call)?, call.word(), operand(call)?);
    let (groups, sizes) = (call.size("the group count")?, call.word());
    let compute =
        call.named_type().map_or_else(|| Compute::numbered(call.code()), |ty| Ok(Compute { ty, uses_tf32: false }))?;
    let list = |ty, pointer| call.list("a list for the groups", ty, pointer, groups);
    let lists = [of_a, of_b].map(|pointer| list(Type::I32, pointer)).into_iter();
    let lists = lists.chain([m, n, k, a.2, b.2, c.2, sizes].map(|pointer| list(call.index_type(), pointer)));
    let (lists, mut products) = (lists.collect::<Result<Vec<_>>>()?, Vec::new());
    for group in 0..groups {
        require!(lists.iter().all(|list| list[group] >= 0), InvalidValue, "group {group} has a negative size");
        let [of_a, of_b, m, n, k, lda, ldb, ldc, size] = std::array::from_fn(|index| lists[index][group] as usize);
        require!(of_a.max(of_b) < 3, InvalidValue, "group {group} has an operation that does not exist");
        let transposes = [of_a, of_b].map(|code| [Transpose::No, Transpose::Plain, Transpose::Conjugate][code]);
        let batch = |name, (pointer, ty, _), (rows, columns): (usize, usize), ld: usize| {
            require!(
                ld >= rows.max(1),
                InvalidValue,
                "the leading dimension of {name} is {ld} in group {group}, for {rows} rows"
            );
            Ok(Batch { first: Operand::matrix(name, ty, pointer, rows, columns, ld as i64), stride: None })
        };
        let inputs = (batch("A", a, transposes[0].turn((m, k)), lda)?, batch("B", b, transposes[1].turn((k, n)), ldb)?);
        let operands = [inputs.0, inputs.1, batch("C", c, (m, n), ldc)?];
        products.push((Product::new(call, transposes, operands, compute.in_math_mode(&handle))?, size));
    }
    let Some(ty) = products.first().map(|first| first.0.scalar_type()) else { return Ok(()) };
    let (alphas, betas) = (call.values("alpha", ty, alpha, groups)?, call.values("beta", ty, beta, groups)?);
    call.submit(move |device| in_field!(ty, T => {
        let (scalars, mut indices) = (device.get_all::<T>(&alphas)?.into_iter().zip(device.get_all::<T>(&betas)?), 0..);
        products.iter().zip(scalars).try_for_each(|((product, size), (alpha, beta))| {
            indices.by_ref().take(*size).try_for_each(|index| product.run(device, index, alpha, beta))
        })
    }))
}
