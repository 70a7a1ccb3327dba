//! The dense LU, Cholesky and QR factorizations of cuSOLVER.
//!
//! The functions with `X` in their name take a type for each operand, and 64-bit sizes.

use crate::device::bad_index;
use crate::handle::{self, Mode};
use crate::math::factor::{apply_q, cholesky, lu, qr, solve_cholesky, solve_lu};
use crate::math::triangular::solve;
use crate::prelude::*;

functions! {
    Setup {
        "DnCreate" => handle::create,
    }
    Plain {
        "DnDestroy" => handle::destroy,
        "GetVersion" => handle::get_version,
        "GetProperty" => handle::get_property,
        "DnSetStream" => handle::set_stream,
        "DnGetStream" => handle::get_stream,
        "DnSetDeterministicMode" => |call| handle::set_mode(call, Mode::Determinism, |mode| mode == 1 || mode == 2),
        "DnGetDeterministicMode" => |call| handle::get_mode(call, Mode::Determinism, 1),
        "DnSetMathMode" => |call| handle::set_mode(call, Mode::Math, |mode| mode > 0),
        "DnGetMathMode" => |call| handle::get_mode(call, Mode::Math, 1),
        "DnCreateParams" => |call| { let to = call.word(); call.create(to, Parameters) },
        "DnDestroyParams" => |call| call.destroy::<Parameters>(),
        "DnSetAdvOptions" => |call| call.object::<Parameters>().map(drop),
        "Dn?getrf_bufferSize DnXgetrf_bufferSize" for "S D C Z" => |call| general(call).and_then(|a| answer_size(call, &a)),
        "Dn?geqrf_bufferSize DnXgeqrf_bufferSize" for "S D C Z" => geqrf_size,
        "Dn?potrf_bufferSize Dn?potri_bufferSize DnXpotrf_bufferSize" for "S D C Z" => |call| {
            triangle(call).and_then(|(a, _)| answer_size(call, &a))
        },
        "Dn?orgqr_bufferSize" for "S D" => |call| form_q(call, true),
        "Dn?ungqr_bufferSize" for "C Z" => |call| form_q(call, true),
        "Dn?ormqr_bufferSize" for "S D" => |call| multiply_by_q(call, true),
        "Dn?unmqr_bufferSize" for "C Z" => |call| multiply_by_q(call, true),
        "DnXtrtri_bufferSize" => |call| trtri(call, true),
    }
    Work {
        "Dn?getrf DnXgetrf" for "S D C Z" => getrf,
        "Dn?getrs DnXgetrs" for "S D C Z" => getrs,
        "Dn?potrf DnXpotrf" for "S D C Z" => potrf,
        "Dn?potrs DnXpotrs" for "S D C Z" => |call| potrs(call, false),
        "Dn?potri" for "S D C Z" => potri,
        "Dn?potrfBatched" for "S D C Z" => potrf_batched,
        "Dn?potrsBatched" for "S D C Z" => |call| potrs(call, true),
        "Dn?geqrf DnXgeqrf" for "S D C Z" => geqrf,
        "Dn?orgqr" for "S D" => |call| form_q(call, false),
        "Dn?ungqr" for "C Z" => |call| form_q(call, false),
        "Dn?ormqr" for "S D" => |call| multiply_by_q(call, false),
        "Dn?unmqr" for "C Z" => |call| multiply_by_q(call, false),
        "DnXtrtri" => |call| trtri(call, false),
    }
}

/// A `cusolverDnParams_t`, which only chooses among algorithms.
#[derive(Clone)]
struct Parameters;

object!(Parameters, "set of parameters", InvalidValue);

/// Takes the handle, and the parameters if the function has them.
fn start(call: &mut Call) -> Result {
    call.handle().map(|_| _ = call.function.is_wide.then(|| call.word()))
}

fn element_type(call: &mut Call) -> Result<Type> {
    let ty = call.data_type()?;
    require!(matches!(ty.real(), Type::F32 | Type::F64), InvalidValue, "a matrix cannot be of {ty}");
    Ok(ty)
}

/// Unlike in cuBLAS, the type comes ahead of the pointer.
fn matrix(call: &mut Call, name: &'static str, (rows, columns): (usize, usize)) -> Result<Operand> {
    let (ty, pointer) = (element_type(call)?, call.word());
    Ok(Operand::matrix(name, ty, pointer, rows, columns, call.leading_dimension(name, rows)?))
}

fn general(call: &mut Call) -> Result<Operand> {
    let ((), shape) = (start(call)?, (call.size("m")?, call.size("n")?));
    matrix(call, "A", shape)
}

fn triangle(call: &mut Call) -> Result<(Operand, Fill)> {
    let ((), fill, n) = (start(call)?, call.fill()?, call.size("n")?);
    Ok((matrix(call, "A", (n, n))?.triangle(fill), fill))
}

fn right_sides(call: &mut Call, a: &Operand, columns: usize) -> Result<Operand> {
    let b = matrix(call, "B", (a.shape().0, columns))?;
    require!(a.ty == b.ty, InvalidValue, "A is {} and B is {}", a.ty, b.ty);
    Ok(b)
}

fn taus(call: &mut Call, length: usize) -> Result<Operand> {
    Ok(Operand::array("tau", element_type(call)?, call.word(), length))
}

fn info(call: &mut Call) -> Operand {
    let pointer = call.word();
    Operand::array("info", Type::I32, pointer, (pointer != 0).into())
}

/// The stand-ins use no workspace. They ask for one all the same, so that one which is too small is noticed.
fn workspace_length(a: &Operand) -> usize {
    a.shape().1.clamp(1, 1 << 24)
}

fn answer_size(call: &mut Call, a: &Operand) -> Result {
    if !call.function.is_wide {
        return call.answer((workspace_length(a) as i32).to_le_bytes());
    }
    call.word();
    answer_bytes(call, a)
}

fn answer_bytes(call: &mut Call, a: &Operand) -> Result {
    call.answer((workspace_length(a) * a.ty.bytes()).to_le_bytes()).and_then(|()| call.answer(0_u64.to_le_bytes()))
}

/// Takes a workspace with its size, and for the `X` functions the compute type and the host's workspace too.
fn workspace(call: &mut Call, a: &Operand) -> Result<Operand> {
    if call.function.is_wide {
        call.word();
        return byte_workspace(call);
    }
    let (pointer, length) = (call.word(), call.size("the size of the workspace")?);
    Ok(Operand::array("the workspace", a.ty, pointer, length))
}

fn byte_workspace(call: &mut Call) -> Result<Operand> {
    let (pointer, size, _) = (call.word(), call.size("the size of the workspace")?, call.words::<2>());
    Ok(Operand::array("the workspace", Type::U8, pointer, size))
}

/// Submits work that gives the value for `info`.
fn submit(
    call: &mut Call,
    workspace: Option<Operand>,
    body: impl Fn(&mut Device) -> Done<usize> + Send + Sync + 'static,
) -> Result {
    let info = info(call);
    call.submit(move |device| {
        workspace.iter().try_for_each(|workspace| device.check(workspace))?;
        let value = body(device)?;
        device.store_integers(&info, info.entries().map(|_| value))
    })
}

/// Gives the number of the first pivot that is zero, or else 0. Without `pivots` no rows are swapped.
pub(crate) fn factor_lu<T: Field>(
    device: &mut Device,
    a: &Operand,
    pivots: Option<Operand>,
    size: fn(T) -> f64,
) -> Done<usize> {
    let mut matrix = device.load_matrix::<T>(a)?;
    let (swaps, singular) = lu(&mut matrix, pivots.map(|_| size));
    pivots.map_or(Ok(()), |pivots| device.store_integers(&pivots, swaps.into_iter().map(|row| row + 1)))?;
    device.store_matrix(a, &matrix).map(|()| singular)
}

/// The rows that the pivots name, counted from 0.
pub(crate) fn load_swaps(device: &mut Device, pivots: Option<Operand>, rows: usize) -> Done<Vec<usize>> {
    let Some(pivots) = pivots else { return Ok(Vec::new()) };
    let row = |(index, pivot): (usize, i64)| match (1..=rows as i64).contains(&pivot) {
        true => Ok(pivot as usize - 1),
        false => Err(bad_index(&pivots, format!("pivot {index} is {pivot}, and the rows count from 1 to {rows}"))),
    };
    device.load_integers(&pivots)?.into_iter().enumerate().map(row).collect()
}

fn pivots(call: &mut Call, a: &Operand) -> Option<Operand> {
    let (pointer, (rows, columns)) = (call.word(), a.shape());
    (pointer != 0).then(|| Operand::array("the pivots", call.index_type(), pointer, rows.min(columns)))
}

fn getrf(call: &mut Call) -> Result {
    let a = general(call)?;
    let (pivots, workspace) = if call.function.is_wide {
        (pivots(call, &a), workspace(call, &a)?)
    } else {
        let workspace =
            Operand::array("the workspace", a.ty, call.word(), if a.is_empty() { 0 } else { workspace_length(&a) });
        (pivots(call, &a), workspace)
    };
    submit(call, Some(workspace), move |device| in_field!(a.ty, T => factor_lu(device, &a, pivots, T::sum_of_parts)))
}

fn getrs(call: &mut Call) -> Result {
    let ((), transpose, n, columns) = (start(call)?, call.transpose()?, call.size("n")?, call.size("nrhs")?);
    let a = matrix(call, "A", (n, n))?;
    let (pivots, b) = (pivots(call, &a), right_sides(call, &a, columns)?);
    submit(call, None, move |device| {
        in_field!(a.ty, T => {
            let (swaps, mut x) = (load_swaps(device, pivots, n)?, device.load_matrix(&b)?);
            solve_lu::<T>(device.load_matrix(&a)?, &swaps, transpose, &mut x);
            device.store_matrix(&b, &x).map(|()| 0)
        })
    })
}

/// What turns the stored triangle into the lower one, and back.
fn to_lower(fill: Fill) -> Transpose {
    if fill == Fill::Lower { Transpose::No } else { Transpose::Conjugate }
}

fn factor_cholesky(device: &mut Device, a: &Operand, fill: Fill) -> Done<usize> {
    in_field!(a.ty, T => {
        let mut lower = device.load_matrix::<T>(a)?.transposed(to_lower(fill));
        let info = cholesky(&mut lower);
        device.store_matrix(a, &lower.transposed(to_lower(fill))).map(|()| info)
    })
}

fn potrf(call: &mut Call) -> Result {
    let (a, fill) = triangle(call)?;
    let workspace = workspace(call, &a)?;
    submit(call, Some(workspace), move |device| factor_cholesky(device, &a, fill))
}

fn potrf_batched(call: &mut Call) -> Result {
    let ((first, fill), info, count) = (triangle(call)?, call.word(), call.size("the batch size")?);
    call.submit(move |device| {
        let factor =
            |index| device.entry(&Batch { first, stride: None }, index).and_then(|a| factor_cholesky(device, &a, fill));
        let infos = (0..count).map(factor).collect::<Done<Vec<_>>>()?;
        device.store_integers(&Operand::array("info", Type::I32, info, count), infos)
    })
}

fn potrs(call: &mut Call, is_batched: bool) -> Result {
    let ((), fill, n, columns) = (start(call)?, call.fill()?, call.size("n")?, call.size("nrhs")?);
    let a = matrix(call, "A", (n, n))?.triangle(fill);
    let [a, b] = [a, right_sides(call, &a, columns)?].map(|first| Batch { first, stride: (!is_batched).then_some(0) });
    let (info, count) = (info(call), if is_batched { call.size("the batch size")? } else { 1 });
    require!(!is_batched || columns == 1, InvalidValue, "nrhs is {columns}, and must be 1");
    call.submit(move |device| {
        in_field!(a.first.ty, T => {
            for index in 0..count {
                let (a, b) = (device.entry(&a, index)?, device.entry(&b, index)?);
                let mut x = device.load_matrix::<T>(&b)?;
                solve_cholesky(device.load_matrix(&a)?.transposed(to_lower(fill)), &mut x);
                device.store_matrix(&b, &x)?;
            }
            device.store_integers(&info, info.entries().map(|_| 0))
        })
    })
}

/// Replaces a triangle with what `solve` makes of the identity, unless the diagonal has a zero, whose number it gives.
fn invert<T: Field>(
    device: &mut Device,
    a: &Operand,
    is_unit: bool,
    solve: impl Fn(Matrix<T>, &mut Matrix<T>),
) -> Done<usize> {
    let matrix = device.load_matrix::<T>(a)?.with_unit_diagonal(is_unit);
    if let Some(j) = (0..matrix.rows).position(|j| matrix[(j, j)] == T::ZERO) {
        return Ok(j + 1);
    }
    let mut inverse = Matrix::identity(matrix.rows, matrix.rows);
    solve(matrix, &mut inverse);
    device.store_matrix(a, &inverse).map(|()| 0)
}

fn potri(call: &mut Call) -> Result {
    let (a, fill) = triangle(call)?;
    let workspace = workspace(call, &a)?;
    submit(call, Some(workspace), move |device| {
        in_field!(a.ty, T => {
            invert::<T>(device, &a, false, |factor, x| solve_cholesky(factor.transposed(to_lower(fill)), x))
        })
    })
}

fn trtri(call: &mut Call, asks_size: bool) -> Result {
    let (_, fill, is_unit, n) = (call.handle()?, call.fill()?, call.is_unit()?, call.size("n")?);
    let a = matrix(call, "A", (n, n))?.triangle_of(fill, is_unit);
    if asks_size {
        return answer_bytes(call, &a);
    }
    let workspace = byte_workspace(call)?;
    submit(call, Some(workspace), move |device| {
        in_field!(a.ty, T => {
            invert::<T>(device, &a, is_unit, |triangle, x| solve(&triangle, fill, is_unit, x))
        })
    })
}

fn geqrf_size(call: &mut Call) -> Result {
    let a = general(call)?;
    call.function.is_wide.then(|| taus(call, 0)).transpose()?;
    answer_size(call, &a)
}

fn geqrf(call: &mut Call) -> Result {
    let a = general(call)?;
    let (taus, workspace) = (taus(call, a.shape().0.min(a.shape().1))?, workspace(call, &a)?);
    submit(call, Some(workspace), move |device| {
        in_field!(a.ty, T => {
            let mut matrix = device.load_matrix::<T>(&a)?;
            device.store(&taus, &qr(&mut matrix))?;
            device.store_matrix(&a, &matrix).map(|()| 0)
        })
    })
}

fn form_q(call: &mut Call, asks_size: bool) -> Result {
    let ((), m, n, k) = (start(call)?, call.size("m")?, call.size("n")?, call.size("k")?);
    require!(k <= n && n <= m, InvalidValue, "m, n and k are {m}, {n} and {k}, and may not grow in that order");
    let (a, taus) = (matrix(call, "A", (m, n))?, taus(call, k)?);
    if asks_size {
        return answer_size(call, &a);
    }
    let (workspace, vectors) = (workspace(call, &a)?, a.first_columns(k).triangle_of(Fill::Lower, true));
    submit(call, Some(workspace), move |device| {
        in_field!(a.ty, T => {
            device.check(&a)?;
            let mut q = Matrix::<T>::identity(m, n);
            apply_q(&device.load_matrix(&vectors)?, &device.load(&taus)?, false, &mut q);
            device.store_matrix(&a, &q).map(|()| 0)
        })
    })
}

fn multiply_by_q(call: &mut Call, asks_size: bool) -> Result {
    let ((), is_left, transpose) = (start(call)?, call.is_left()?, call.transpose()?);
    let (m, n, k) = (call.size("m")?, call.size("n")?, call.size("k")?);
    let order = if is_left { m } else { n };
    require!(k <= order, InvalidValue, "k is {k}, and Q has only {order} rows");
    let vectors = matrix(call, "A", (order, k))?.triangle_of(Fill::Lower, true);
    let (taus, c) = (taus(call, k)?, matrix(call, "C", (m, n))?);
    if asks_size {
        return answer_size(call, &c);
    }
    // `C Q` is the adjoint of `Qᴴ Cᴴ`.
    let (workspace, turn) = (workspace(call, &c)?, if is_left { Transpose::No } else { Transpose::Conjugate });
    submit(call, Some(workspace), move |device| {
        in_field!(c.ty, T => {
            let mut x = device.load_matrix::<T>(&c)?.transposed(turn);
            apply_q(&device.load_matrix(&vectors)?, &device.load(&taus)?, (transpose != Transpose::No) == is_left, &mut x);
            device.store_matrix(&c, &x.transposed(turn)).map(|()| 0)
        })
    })
}
