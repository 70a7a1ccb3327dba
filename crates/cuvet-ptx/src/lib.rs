//! Reads PTX and lowers it to cuvet's instruction set.
