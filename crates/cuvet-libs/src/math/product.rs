//! The product of two real matrices, blocked for the caches as in Goto and van de Geijn (2008).
//!
//! Each element is one chain of fused multiply-adds in the order of `k`, so neither the blocks, the threads nor the
//! processor's instruction set can change it.

use parking_lot::Mutex;

use super::Matrix;

/// A tile of the result stays in registers.
const TILE_ROWS: usize = 8;
const TILE_COLUMNS: usize = 6;
/// A block of the second matrix stays in the cache, and its columns are one thread's share.
const BLOCK_DEPTH: usize = 256;
const BLOCK_COLUMNS: usize = 24 * TILE_COLUMNS;
/// Fewer multiplications than this do not pay for a thread.
const WORK_PER_THREAD: usize = 1 << 23;

/// The rows of one tile, column by column.
type Panel = Vec<[f64; TILE_ROWS]>;

pub(super) fn multiply(a: &Matrix<f64>, b: &Matrix<f64>, threads: usize) -> Matrix<f64> {
    let mut c = Matrix::zeros(a.rows, b.columns);
    if c.values.is_empty() || a.columns == 0 {
        return c;
    }
    let mut panels: Vec<Panel> = (0..a.rows.div_ceil(TILE_ROWS)).map(|_| Vec::with_capacity(a.columns)).collect();
    for column in a.values.chunks(a.rows) {
        panels.iter_mut().zip(column.chunks(TILE_ROWS)).for_each(|(panel, rows)| panel.push(padded(rows)));
    }
    let threads = threads.min(c.values.len().saturating_mul(a.columns) / WORK_PER_THREAD);
    let shares = Mutex::new(c.values.chunks_mut(BLOCK_COLUMNS * a.rows).zip(b.values.chunks(BLOCK_COLUMNS * b.rows)));
    cuvet_device::parallel::run(threads, || {
        while let Some((c, b)) = { shares.lock().next() } {
            dispatch(&panels, b, c, a.rows);
        }
    });
    c
}

#[inline(always)]
fn padded(rows: &[f64]) -> [f64; TILE_ROWS] {
    rows.try_into().unwrap_or_else(|_| std::array::from_fn(|i| rows.get(i).copied().unwrap_or(0.0)))
}

#[allow(unsafe_code, reason = "SIMD dispatch")]
fn dispatch(panels: &[Panel], b: &[f64], c: &mut [f64], rows: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(panels: &[Panel], b: &[f64], c: &mut [f64], rows: usize) {
            multiply_columns(panels, b, c, rows);
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(panels, b, c, rows) };
    }
    multiply_columns(panels, b, c, rows);
}

/// `b` and `c` are the same columns of each matrix, and `c` has so many `rows`.
#[inline(always)]
fn multiply_columns(panels: &[Panel], b: &[f64], c: &mut [f64], rows: usize) {
    let (depth, mut block) = (panels[0].len(), Vec::<[f64; TILE_COLUMNS]>::new());
    for first in (0..depth).step_by(BLOCK_DEPTH) {
        let steps = first..depth.min(first + BLOCK_DEPTH);
        block.clear();
        for columns in b.chunks(TILE_COLUMNS * depth) {
            let row = |k: usize| std::array::from_fn(|j| columns.get(j * depth + k).copied().unwrap_or(0.0));
            block.extend(steps.clone().map(row));
        }
        for (panel, top) in panels.iter().zip((0..).step_by(TILE_ROWS)) {
            let part = top..rows.min(top + TILE_ROWS);
            for (b, c) in block.chunks(steps.len()).zip(c.chunks_mut(TILE_COLUMNS * rows)) {
                let mut tile = [[0.0; TILE_ROWS]; TILE_COLUMNS];
                tile.iter_mut().zip(c.chunks(rows)).for_each(|(sums, column)| *sums = padded(&column[part.clone()]));
                let tile = add_products(tile, &panel[steps.clone()], b);
                for (sums, column) in tile.iter().zip(c.chunks_mut(rows)) {
                    column[part.clone()].copy_from_slice(&sums[..part.len()]);
                }
            }
        }
    }
}

type Tile = [[f64; TILE_ROWS]; TILE_COLUMNS];

#[inline(always)]
fn add_products(mut tile: Tile, a: &[[f64; TILE_ROWS]], b: &[[f64; TILE_COLUMNS]]) -> Tile {
    for (a, b) in a.iter().zip(b) {
        for j in 0..TILE_COLUMNS {
            for i in 0..TILE_ROWS {
                tile[j][i] = a[i].mul_add(b[j], tile[j][i]);
            }
        }
    }
    tile
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_and_threads_leave_each_sum_in_order() {
        let filled = |rows, columns| Matrix::from_fn(rows, columns, |(i, j)| libm::sin((7 * i + 13 * j + 1) as f64));
        for (m, n, k) in [(1, 1, 1), (3, 5, 0), (8, 6, 256), (9, 7, 257), (203, 301, 530)] {
            let (a, b) = (filled(m, k), filled(k, n));
            let plain = Matrix::from_fn(m, n, |(i, j)| (0..k).fold(0.0, |sum, k| a[(i, k)].mul_add(b[(k, j)], sum)));
            assert!([1, 3].into_iter().all(|threads| multiply(&a, &b, threads) == plain), "{m} x {n} x {k}");
        }
    }
}
