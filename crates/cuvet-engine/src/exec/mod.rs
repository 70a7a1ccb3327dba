//! Runs one group of lanes as far as it can go.

mod access;
mod calls;
mod collective;
mod convergence;
mod flow;
mod handler;
mod lanewise;
mod linear;
mod meeting;
mod printf;
mod special;
mod spin;
mod straight;
mod system;
mod texture;
mod wait;

use crate::state::{Context, Done, Env, Group, Tools, Trouble, fault};
pub(crate) use handler::{Nothing, handler};
