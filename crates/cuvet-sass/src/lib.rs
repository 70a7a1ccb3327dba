//! Reads fatbins, cubins and their disassembly, and lowers SASS to cuvet's instruction set.
