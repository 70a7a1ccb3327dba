//! Edits to PTX.

mod listing;
mod stand_ins;
mod tidy;

pub(crate) use listing::rename;
pub use listing::{Line, Listing};
pub(crate) use stand_ins::stand_ins;
pub use tidy::tidy;
pub(crate) use tidy::{keep_reachable, print};
