//! Matrices that are spread over the lanes of a warp, or of four.

mod dense;
mod dot;
mod moderate;
mod multiply;
mod quad;
mod tile;
mod warpgroup;

pub use self::multiply::{Mma, width};
pub use self::quad::QuadMma;
pub use self::tile::Tile;
pub use self::warpgroup::{OperandPlaces, Rows, WARPGROUP_WARPS, WarpOperands, WarpgroupMma};
use crate::pure::IntOp;
use crate::{Access, Builder, Op, Sources, Special, Src, WARP_SIZE, Warp, WarpOp};

/// A tile is 8 rows of 8 halves. Each lane holds two neighbours of one row in a word.
const TILE_ROWS: usize = 8;
const LANES_PER_ROW: usize = 4;

/// Each variant's comment gives its operands as `inputs -> outputs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixOp {
    /// `A, B, C[, sparsity metadata] -> A * B + C`
    Multiply(Mma),
    /// `A, B, C -> A * B + C`
    MultiplyQuads(QuadMma),
    /// `tile -> tile`
    Transpose,
    /// `a whole row (4 words) -> that many tiles`. Each run of eight lanes holds the rows of one tile.
    RowsToTiles(u8),
    /// `1 to 4 tiles -> a whole row (4 words)`
    TilesToRows,
}

impl MatrixOp {
    pub(crate) fn evaluate(self, inputs: &[&Warp], outputs: &mut [Warp]) {
        match self {
            MatrixOp::Multiply(mma) => mma.evaluate(inputs, outputs),
            MatrixOp::MultiplyQuads(mma) => mma.evaluate(inputs, outputs),
            MatrixOp::Transpose => {
                let half = |row: usize, column: usize| {
                    inputs[0][row * LANES_PER_ROW + column / 2] >> (column % 2 * 16) & 0xffff
                };
                outputs[0] = std::array::from_fn(|lane| {
                    let (row, column) = (lane / LANES_PER_ROW, lane % LANES_PER_ROW * 2);
                    half(column, row) | half(column + 1, row) << 16
                });
            }
            MatrixOp::RowsToTiles(count) => {
                for (tile, output) in outputs.iter_mut().enumerate().take(count.into()) {
                    *output = std::array::from_fn(|lane| {
                        inputs[lane % LANES_PER_ROW][tile * TILE_ROWS + lane / LANES_PER_ROW]
                    });
                }
            }
            MatrixOp::TilesToRows => {
                for (word, output) in outputs.iter_mut().enumerate().take(LANES_PER_ROW) {
                    let of_lane =
                        |lane: usize| Some(inputs.get(lane / TILE_ROWS)?[lane % TILE_ROWS * LANES_PER_ROW + word]);
                    *output = std::array::from_fn(|lane| of_lane(lane).unwrap_or(0));
                }
            }
        }
    }
}

impl Builder {
    /// The results of a matrix operation, for which the whole warp first meets.
    pub fn matrix(&mut self, op: MatrixOp, results: usize, inputs: impl Sources) -> Vec<Src> {
        self.results(Op::SyncedWarp(WarpOp::Matrix(op)), results, (u32::MAX, inputs)).into_vec()
    }

    /// `ldmatrix`. `access` is of one row, at the address that each of the first `8 * count` lanes gives.
    pub fn load_tiles(&mut self, access: Access, address: &[Src], count: u8, transposed: bool) -> Vec<Src> {
        let row = self.in_row_lanes(count.into(), |ir| ir.results(Op::Load(access), LANES_PER_ROW, address));
        let tiles = self.matrix(MatrixOp::RowsToTiles(count), count.into(), &row[..]);
        self.transpose_if(transposed, &tiles)
    }

    /// `stmatrix`, the reverse of [`Builder::load_tiles`].
    pub fn store_tiles(&mut self, access: Access, address: &[Src], tiles: &[Src], transposed: bool) {
        let tiles = self.transpose_if(transposed, tiles);
        let row = self.matrix(MatrixOp::TilesToRows, LANES_PER_ROW, &tiles[..]);
        self.in_row_lanes(tiles.len(), |ir| ir.effect(Op::Store(access), (address, &row[..])));
        // Every lane took part in the store, so each may read any of it afterwards.
        self.effect(Op::SyncedWarp(WarpOp::Sync), u32::MAX);
    }

    fn transpose_if(&mut self, transposed: bool, tiles: &[Src]) -> Vec<Src> {
        tiles.iter().map(|&tile| if transposed { self.matrix(MatrixOp::Transpose, 1, tile)[0] } else { tile }).collect()
    }

    /// Emits `body` for only those executing lanes that have a row of one of the tiles.
    fn in_row_lanes<T>(&mut self, tiles: usize, body: impl FnOnce(&mut Self) -> T) -> T {
        if tiles * TILE_ROWS >= WARP_SIZE {
            return body(self);
        }
        let lane = self.special(Special::LaneId);
        let has_row = self.value(IntOp::LessUnsigned, (lane, (tiles * TILE_ROWS) as u32));
        self.only_where(has_row, body)
    }
}
