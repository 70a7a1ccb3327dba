//! Runs each launch at every level, compares, confirms and blames.
