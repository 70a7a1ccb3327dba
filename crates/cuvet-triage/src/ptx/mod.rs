//! Edits to PTX.

mod listing;
mod tidy;

pub(crate) use listing::rename;
pub use listing::{Line, Listing};
pub use tidy::tidy;
pub(crate) use tidy::{keep_reachable, print};
