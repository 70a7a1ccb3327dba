//! Grid and block shapes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    pub const ALL: [Axis; 3] = [Axis::X, Axis::Y, Axis::Z];
}

/// An extent, or a position inside one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    pub const ONE: Dim3 = Dim3::new(1, 1, 1);

    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Dim3 { x, y, z }
    }

    pub fn from_fn(value: impl Fn(Axis) -> u32) -> Self {
        Dim3::new(value(Axis::X), value(Axis::Y), value(Axis::Z))
    }

    #[inline]
    pub fn along(self, axis: Axis) -> u32 {
        match axis {
            Axis::X => self.x,
            Axis::Y => self.y,
            Axis::Z => self.z,
        }
    }

    /// How many positions this extent holds.
    #[inline]
    pub fn count(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(u64::from(self.z))
    }

    /// The position with this linear index; x varies fastest.
    #[inline]
    pub fn position(self, index: u64) -> Dim3 {
        let (width, height) = (u64::from(self.x.max(1)), u64::from(self.y.max(1)));
        if index < width {
            return Dim3::new(index as u32, 0, 0);
        }
        Dim3::new((index % width) as u32, (index / width % height) as u32, (index / width / height) as u32)
    }

    /// The inverse of [`Dim3::position`].
    #[inline]
    pub fn index(self, position: Dim3) -> u64 {
        (u64::from(position.z) * u64::from(self.y) + u64::from(position.y)) * u64::from(self.x) + u64::from(position.x)
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{},{})", self.x, self.y, self.z)
    }
}

/// Linear indices; [`Dim3::position`] gives the coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId {
    pub block: u64,
    pub thread: u32,
}

impl ThreadId {
    /// As in "thread (1,0,0) of block (0,0,0)".
    pub fn describe(self, grid: Dim3, block: Dim3) -> String {
        format!("thread {} of block {}", block.position(self.thread.into()), grid.position(self.block))
    }
}
