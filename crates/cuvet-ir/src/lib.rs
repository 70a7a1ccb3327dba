//! The instruction set that PTX and SASS lower to.
