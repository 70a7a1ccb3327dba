//! Findings and verdicts, and the forms in which cuvet prints them.
