//! How the user's own build compiled the code that a program runs.
//!
//! A library that is preloaded under the command tells [`record`] of each compiler that ends. What that compiler made
//! is the key to its command line: device code by a hash, and host code by one of its functions. So a record holds
//! wherever the code is linked, copied or installed. A compilation database is the other source, and needs a search.

mod candidates;
mod host_code;
mod recorder;
mod store;
mod watch;

pub use candidates::{Builds, Candidate};
pub use host_code::HostLines;
pub use recorder::{Ending, record};
pub use watch::Watch;
