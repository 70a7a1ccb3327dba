//! Edits to PTX.

mod listing;
mod tidy;

pub use listing::{Line, Listing};
pub use tidy::tidy;
pub(crate) use tidy::{keep_reachable, print};
