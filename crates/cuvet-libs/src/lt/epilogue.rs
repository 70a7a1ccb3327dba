//! What follows a product: a bias, an activation or its gradient, and the scaling of the result.

use std::f64::consts::FRAC_2_PI;

use super::descriptors::{Attribute, Descriptor, matmul as attribute};
use super::matmul::scale;
use crate::prelude::*;

// The bits of a `cublasLtEpilogue_t`.
const RELU: i64 = 2;
const BIAS: i64 = 4;
const RELU_GRADIENT: i64 = 8;
const BIAS_GRADIENT: i64 = 16;
const GELU: i64 = 32;
const GELU_GRADIENT: i64 = 64;
const AUX: i64 = 128;
const BIAS_GRADIENT_OF_A: i64 = 256;
const BIAS_GRADIENT_OF_B: i64 = 512;
const EPILOGUES: [i64; 16] = [1, 2, 130, 4, 6, 134, 136, 152, 32, 160, 36, 164, 192, 208, 256, 512];

#[derive(PartialEq)]
pub(super) struct Epilogue {
    bits: i64,
    bias: Batch,
    /// For ReLU, a bit for each element.
    aux: Batch,
    /// Its leading dimension is one that the library takes.
    aux_fits: bool,
    /// For D and for the auxiliary matrix.
    scales: [Value; 2],
    maxima: [Option<u64>; 2],
}

/// In the approximation with a hyperbolic tangent, which is cuBLASLt's. Gives the value and the slope.
fn gelu(x: f64) -> (f64, f64) {
    const CUBIC: f64 = 0.044715;
    let tanh = libm::tanh(FRAC_2_PI.sqrt() * (x + CUBIC * x * x * x));
    let inner_slope = FRAC_2_PI.sqrt() * (1.0 + 3.0 * CUBIC * x * x);
    (0.5 * x * (1.0 + tanh), 0.5 * (1.0 + tanh) + 0.5 * x * (1.0 - tanh * tanh) * inner_slope)
}

fn row_sums(matrix: &Matrix<f64>) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.rows];
    (0..matrix.columns).for_each(|j| sums.iter_mut().zip(matrix.column(j)).for_each(|(sum, value)| *sum += value));
    sums
}

/// Raises `maximum` to the largest magnitude, and then scales the values.
fn rescale(matrix: &mut Matrix<f64>, factor: f64, maximum: &mut f64) {
    for value in &mut matrix.values {
        *maximum = maximum.max(value.abs());
        *value *= factor;
    }
}

impl Epilogue {
    pub(super) fn new(operation: &Descriptor, [a, c, d]: [Operand; 3]) -> Result<Self> {
        let (bits, (rows, columns)) = (operation.get(attribute::EPILOGUE), d.shape());
        require!(EPILOGUES.contains(&bits), InvalidValue, "there is no epilogue {bits}");
        require!(bits == 1 || !d.ty.is_complex, NotSupported, "a complex product has no epilogue");
        require!(bits == 1 || d.ty != Type::I32, NotSupported, "a result in 32-bit integers has no epilogue");
        let has_plain_bias = bits & (BIAS | BIAS_GRADIENT_OF_A | BIAS_GRADIENT_OF_B) != 0;
        require!(!has_plain_bias || !d.is_row_major, NotSupported, "a row-major result has no bias");
        let is_turned = operation.get(attribute::TRANSPOSE_A) != 0 && !a.is_row_major;
        require!(bits != BIAS_GRADIENT_OF_A || !is_turned, NotSupported, "a transposed A has no bias gradient");
        if bits & AUX != 0 && d.is_row_major {
            return Err(Error::Unserved("an auxiliary matrix for a row-major result".into()));
        }
        let chosen = |ty: Attribute, default| if operation.get(ty) < 0 { Ok(default) } else { operation.data_type(ty) };
        let usual = match d.ty {
            Type::F32 if a.ty.is_fp8() => Type::BF16,
            Type::I8 => Type::F32,
            _ => c.ty,
        };
        let [bias, aux, aux_ld, aux_stride] =
            [attribute::BIAS, attribute::AUX, attribute::AUX_LD, attribute::AUX_STRIDE].map(|it| operation.get(it));
        let length = if bits == BIAS_GRADIENT_OF_B { columns } else { rows };
        let first = Operand::array("the bias", chosen(attribute::BIAS_TYPE, usual)?, bias as u64, length);
        let bias = Batch { first, stride: Some(operation.get(attribute::BIAS_STRIDE)) };
        let (ty, per_element, multiple) = match bits & (RELU | RELU_GRADIENT) {
            0 => (chosen(attribute::AUX_TYPE, if d.ty.is_fp8() { c.ty } else { d.ty })?, 1, 8),
            _ => (Type::U8, 8, 128),
        };
        let aux_fits = aux_ld >= rows as i64 && aux_ld % multiple == 0;
        let (name, stored_rows) = ("the auxiliary matrix", rows.div_ceil(per_element as usize));
        let first = Operand::matrix(name, ty, aux as u64, stored_rows, columns, aux_ld / per_element);
        Ok(Self {
            bits,
            bias,
            aux: Batch { first, stride: Some(aux_stride / per_element) },
            aux_fits,
            scales: [
                scale(operation, "the scale of D", attribute::D_SCALE, 1),
                scale(operation, "the auxiliary scale", attribute::AUX_SCALE, 1),
            ],
            maxima: [attribute::D_MAXIMUM, attribute::AUX_MAXIMUM].map(|pointer| operation.pointer(pointer)),
        })
    }

    fn has(&self, bits: i64) -> bool {
        self.bits & bits != 0
    }

    pub(super) fn reduces_input(&self) -> bool {
        self.has(BIAS_GRADIENT_OF_A | BIAS_GRADIENT_OF_B)
    }

    /// The search for an algorithm does without these.
    pub(super) fn require_operands(&self, cuda_major: u32) -> Result {
        let uses_bias = self.has(BIAS | BIAS_GRADIENT) || self.reduces_input();
        require!(!uses_bias || self.bias.first.pointer != 0, InvalidValue, "the epilogue's bias is null");
        require!(
            !self.has(AUX) || self.aux.first.pointer != 0,
            InvalidValue,
            "the epilogue's auxiliary matrix is null"
        );
        require!(
            uses_bias || self.bias.first.pointer == 0 || cuda_major < 13,
            InvalidValue,
            "there is a bias, and the epilogue uses none"
        );
        require!(
            !self.has(AUX) || self.aux_fits,
            InvalidValue,
            "the auxiliary matrix's leading dimension is too small, or is no multiple of 8 (for ReLU, 128)"
        );
        Ok(())
    }

    /// `inputs` are op(A) and op(B).
    pub(super) fn apply(
        &self,
        device: &mut Device,
        index: usize,
        d: &mut Matrix<f64>,
        inputs: [&Matrix<f64>; 2],
        [d_maximum, aux_maximum]: &mut [f64; 2],
    ) -> Done {
        let (bias, aux) = (device.entry(&self.bias, index)?, device.entry(&self.aux, index)?);
        if self.has(BIAS) {
            let bias = device.load::<f64>(&bias)?;
            d.columns_mut().for_each(|column| column.iter_mut().zip(&bias).for_each(|(value, bias)| *value += bias));
        }
        if self.has(RELU) {
            if self.has(AUX) {
                let byte =
                    |values: &[f64]| values.iter().rev().fold(0, |byte, &value| byte << 1 | u8::from(value >= 0.0));
                device.store_bytes(
                    &aux,
                    d.values.chunks(d.rows).flat_map(|column| column.chunks(8).map(byte)).collect(),
                )?;
            }
            d.values.iter_mut().filter(|value| **value < 0.0).for_each(|value| *value = 0.0);
        } else if self.has(GELU) {
            if self.has(AUX) {
                let mut before = d.clone();
                rescale(&mut before, device.get(&self.scales[1])?, aux_maximum);
                device.store_matrix(&aux, &before)?;
            }
            d.values.iter_mut().for_each(|value| *value = gelu(*value).0);
        } else if self.has(RELU_GRADIENT) {
            let mask = device.load_matrix::<f64>(&aux)?;
            *d = Matrix::from_fn(d.rows, d.columns, |(i, j)| {
                if mask[(i / 8, j)] as u8 >> (i % 8) & 1 == 1 { d[(i, j)] } else { 0.0 }
            });
        } else if self.has(GELU_GRADIENT) {
            d.values.iter_mut().zip(device.load::<f64>(&aux)?).for_each(|(value, before)| *value *= gelu(before).1);
        }
        if self.has(BIAS_GRADIENT) {
            device.store(&bias, &row_sums(d))?;
        } else if self.has(BIAS_GRADIENT_OF_A) {
            device.store(&bias, &row_sums(inputs[0]))?;
        } else if self.has(BIAS_GRADIENT_OF_B) {
            device.store(&bias, &(0..d.columns).map(|j| inputs[1].column(j).iter().sum()).collect::<Vec<f64>>())?;
        }
        device.get(&self.scales[0]).map(|factor| rescale(d, factor, d_maximum))
    }

    pub(super) fn store_maxima(&self, device: &mut Device, maxima: [f64; 2]) -> Done {
        let wanted = self.maxima.into_iter().zip(maxima).filter_map(|(pointer, maximum)| Some((pointer?, maximum)));
        { wanted }
            .try_for_each(|(to, maximum)| device.store(&Operand::array("the maximum", Type::F32, to, 1), &[maximum]))
    }
}
